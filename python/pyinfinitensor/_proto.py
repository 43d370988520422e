"""Writes tensors and operators as an ONNX model."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import infini
import onnx
from onnx import helper, numpy_helper

from pyinfinitensor._tensor import Operator, Tensor, Value, as_array

# Protobuf cannot hold 2 GB.
MAX_INLINE_BYTES = 3 << 29


def as_initializer(name: str, value: Value) -> onnx.TensorProto:
    if isinstance(value, onnx.TensorProto):
        return value
    return numpy_helper.from_array(as_array(value), name)


def declaration(tensor: Tensor, sizes: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor._name, tensor.dtype(), sizes)


def to_proto(
    shell: onnx.ModelProto,
    operators: Iterable[Operator],
    inputs: Iterable[onnx.ValueInfoProto],
    weights: Mapping[Tensor, Value],
    outputs: Iterable[str],
) -> onnx.ModelProto:
    """The outputs have no types, which the engine does not need."""
    proto = onnx.ModelProto()
    proto.CopyFrom(shell)
    for op in operators:
        proto.graph.node.extend(op._nodes)
        proto.graph.initializer.extend(op._constants)
    proto.graph.input.extend(inputs)
    proto.graph.initializer.extend(as_initializer(t._name, value) for t, value in weights.items())
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return proto


def load_proto(proto: onnx.ModelProto, device: str, **options: Any) -> infini.Model:
    if sum(len(weight.raw_data) for weight in proto.graph.initializer) <= MAX_INLINE_BYTES:
        return infini.load(proto, device, **options)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        onnx.save_model(proto, path, save_as_external_data=True)
        return infini.load(path, device, **options)
