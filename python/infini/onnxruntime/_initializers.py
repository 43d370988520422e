"""Puts the values of `add_initializer` and `add_external_initializers` into a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from infini.onnxruntime._errors import InvalidArgument, ModelFail, UnsupportedFail


def with_initializers(source: str | os.PathLike[str] | bytes, values: Mapping[str, Any]) -> bytes:
    """The model's bytes, which must stay under protobuf's limit of 2 GB."""
    try:
        import onnx  # noqa: PLC0415 - optional
    except ImportError:
        raise UnsupportedFail("added initializers need `pip install onnx`") from None
    try:
        if isinstance(source, bytes):
            proto = onnx.load_model_from_string(source)
        else:
            proto = onnx.load(source, format="protobuf", load_external_data=False)
    except Exception as error:  # What protobuf raises has no narrower base.
        raise ModelFail(f"cannot load the model: {error}") from None

    stored = {tensor.name: tensor for tensor in proto.graph.initializer}
    for name, value in values.items():
        new, old = onnx.numpy_helper.from_array(value.numpy(), name), stored.get(name)
        if old is None or (old.data_type, old.dims) != (new.data_type, new.dims):
            raise InvalidArgument(
                f'the model has no initializer "{name}" of {value.data_type()}{value.shape()}'
            )
        old.CopyFrom(new)
    try:
        if not isinstance(source, bytes):
            onnx.load_external_data_for_model(proto, os.path.dirname(os.path.abspath(source)))
        return bytes(proto.SerializeToString())
    except Exception as error:
        raise ModelFail(f"cannot put the added initializers into the model: {error}") from None
