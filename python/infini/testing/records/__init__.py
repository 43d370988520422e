"""The record of every function of `infini.ops`, in a module for each family of operators."""

from infini.testing.records import (
    attention,
    convolution,
    elementwise,
    indexing,
    matmul,
    normalization,
    reduction,
    serving,
    shape,
)

_FAMILIES = (
    attention,
    convolution,
    elementwise,
    indexing,
    matmul,
    normalization,
    reduction,
    serving,
    shape,
)

RECORDS = {record.name: record for family in _FAMILIES for record in family.RECORDS}
