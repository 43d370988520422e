"""How far two engines' results may differ, by the types that a model computes in."""

from __future__ import annotations

import argparse
from collections.abc import Iterable

import infini
from infini._baseline import TOLERANCES

# Well above what rounding adds up to in a deep network. Where a value is quantised in the run, one
# that rounds the other way makes a difference that grows from layer to layer.
_BY_TYPE = {"float16": 1e-2, "bfloat16": 5e-2, "int8": 5e-2, "uint8": 5e-2}


def choose(
    arguments: argparse.Namespace, model: infini.Model, computed_types: Iterable[str]
) -> float:
    """`computed_types` names those of the values between the inputs and the outputs."""
    if arguments.tolerance is not None:
        return float(arguments.tolerance)
    ends = (spec.dtype.name for spec in (*model.inputs, *model.outputs))
    types = {*computed_types, *(name for name in ends if "float" in name)}
    return max([TOLERANCES[arguments.precision], *(_BY_TYPE.get(name, 0) for name in types)])
