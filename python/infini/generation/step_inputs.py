"""The numbers of a decoder's step, in one array, so that they reach a device in one copy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._graph_builder import GraphBuilder, GraphValue

#: In the order of the array, with the sizes of each. A step that does not sample ends before
#: "wanted_rows".
_FIELDS = {
    "tokens": ["tokens"],
    "positions": ["tokens"],
    "blocks": ["tokens"],  # Of each token.
    "tables": ["sequences", "blocks"],
    "lengths": ["sequences"],
    "starts": ["bounds"],
    "sources": ["sequences"],  # Of the recurrent states.
    "targets": ["sequences"],
    "last_tokens": ["rows"],
    "wanted_rows": ["wanted"],
    "uniform": ["rows"],
    "top_p": ["rows"],
    "top_k": ["rows"],
    "temperature": ["rows"],
}
_FLOATS = ("uniform", "top_p", "temperature")
_SIZES = ("tokens", "sequences", "blocks", "bounds", "rows", "wanted")


def declare(graph: GraphBuilder) -> dict[str, GraphValue]:
    """Adds the inputs that `pack` fills, and gives the fields in them."""
    numbers = graph.input("numbers", "int64", [None])
    carrier = graph.input("sizes", "int64", [0, *_SIZES])  # Only its shape is read.
    sizes = {name: carrier.size(axis) for axis, name in enumerate(_SIZES, 1)}
    fields, start = {}, carrier.size(0)
    for name, axes in _FIELDS.items():
        shape = [sizes[axis] for axis in axes]
        end = start + (shape[0] * shape[1] if len(shape) > 1 else shape[0])
        field = graph.apply("slice", numbers, start, end, [0])
        if len(shape) > 1:
            field = field.reshape(shape)
        fields[name] = graph.apply("bit_cast", field, to="float64") if name in _FLOATS else field
        start = end
    return fields


def pack(fields: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[np.int64]]:
    """The fields are int64 or float64."""
    sizes, parts = dict.fromkeys(_SIZES, 0), []
    for name in filter(fields.__contains__, _FIELDS):
        sizes.update(zip(_FIELDS[name], fields[name].shape, strict=True))
        parts.append(fields[name].reshape(-1).view(np.int64))
    return {"numbers": np.concatenate(parts), "sizes": np.empty([0, *sizes.values()], np.int64)}
