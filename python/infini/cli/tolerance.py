"""How far two engines' results may differ, by the types that a model computes in."""

from __future__ import annotations

import argparse
from collections.abc import Iterable

import infini
from infini._baseline import TOLERANCES, Arrays

# Well above what rounding adds up to in a deep network. Where a value is quantised in the run, one
# that rounds the other way makes a difference that grows from layer to layer.
_BY_TYPE = {"float16": 1e-2, "bfloat16": 5e-2, "int8": 5e-2, "uint8": 5e-2}


def computed_types(model: infini.Model, arrays: Arrays) -> set[str]:
    """Those of the values on the way. Integers count only in a model that quantises."""
    steps = model.steps(arrays)
    types = {step.result.partition("[")[0] for step in steps}
    is_quantized = any(step.op == "quantize" for step in steps)
    return {name for name in types if "float" in name or is_quantized}


def choose(arguments: argparse.Namespace, model: infini.Model, computed: Iterable[str]) -> float:
    if arguments.tolerance is not None:
        return float(arguments.tolerance)
    ends = (spec.dtype.name for spec in (*model.inputs, *model.outputs))
    types = {*computed, *(name for name in ends if "float" in name)}
    return max([TOLERANCES[arguments.precision], *(_BY_TYPE.get(name, 0) for name in types)])
