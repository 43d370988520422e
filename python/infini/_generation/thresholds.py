"""Finds the lengths at which a decoder changes how it treats all its positions.

LongRoPE models, such as Phi-3, branch to other rotary tables once the sequence is longer than some
threshold. A cache that was filled on one side of it is of no use on the other.
"""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from infini._generation.extra import require
from infini._model import Model

if TYPE_CHECKING:
    from onnx import TensorProto

_found: WeakKeyDictionary[Model, tuple[int, ...] | None] = WeakKeyDictionary()


def length_thresholds(model: Model) -> tuple[int, ...] | None:
    """None if the model has a branch whose condition is not understood."""
    if model not in _found:
        _found[model] = _read(model)
    return _found[model]


def _read(model: Model) -> tuple[int, ...] | None:
    if all(step.op != "if" for step in model.steps()):
        return ()
    if model._source is None:
        return None
    onnx = require("onnx")
    graph = onnx.load(model._source.path, format="protobuf", load_external_data=False).graph
    makers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}

    thresholds = []
    for branch in (node for node in graph.node if node.op_type == "If"):
        test = makers.get(branch.input[0])
        limit = constants.get(test.input[1]) if test and test.op_type == "Greater" else None
        if limit is None or not _is_one_integer(limit):
            return None
        thresholds.append(int(onnx.numpy_helper.to_array(limit).item()))
    return tuple(thresholds)


def _is_one_integer(tensor: TensorProto) -> bool:
    return (
        tensor.data_type in (tensor.INT32, tensor.INT64)
        and tensor.data_location == tensor.DEFAULT
        and all(size == 1 for size in tensor.dims)
    )
