"""The record of every function of `infini.ops`, in a module for each family of operators."""

from infini.testing.records import (
    attention,
    convolution,
    elementwise,
    experts,
    flash,
    indexing,
    infiniops,
    matmul,
    normalization,
    quantized,
    reduction,
    sampling,
    serving,
    shape,
    stateful,
)

_FAMILIES = (
    attention,
    convolution,
    elementwise,
    experts,
    flash,
    indexing,
    infiniops,
    matmul,
    normalization,
    quantized,
    reduction,
    sampling,
    serving,
    shape,
    stateful,
)

RECORDS = {record.name: record for family in _FAMILIES for record in family.RECORDS}
RECORDS |= {record.name: record for record in infiniops.aliases_among(RECORDS)}
