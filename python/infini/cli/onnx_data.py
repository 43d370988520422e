"""Reads ONNX's test data: a TensorProto in each .pb file, and a folder of them for each run."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from infini import InputError, UnsupportedError

# A TensorProto starts with its sizes, one by one or packed, or else with its type.
_FIRST_TAGS = (b"\x08", b"\x0a", b"\x10")


@dataclass(frozen=True)
class NamedTensor:
    #: It may be empty.
    name: str
    array: NDArray[Any]


def may_be_tensor(start: bytes) -> bool:
    return start.startswith(_FIRST_TAGS)


def parse(content: bytes) -> NamedTensor | None:
    """None if the bytes are no tensor."""
    try:
        import onnx  # noqa: PLC0415 - optional
        from google.protobuf.message import DecodeError  # noqa: PLC0415
    except ImportError:
        raise UnsupportedError("ONNX's .pb files need `pip install onnx`") from None
    try:
        tensor = onnx.load_tensor_from_string(content)
    except DecodeError:
        return None
    if tensor.data_type == onnx.TensorProto.UNDEFINED:
        return None
    if tensor.HasField("segment"):  # Where a SequenceProto has its tensors.
        raise UnsupportedError("it holds a sequence, but the command reads only tensors")
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise InputError("its data is in another file; store the tensor whole")
    try:
        return NamedTensor(tensor.name, onnx.numpy_helper.to_array(tensor))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"its tensor is damaged: {error}") from None


def files_in(folder: str, kind: str) -> dict[int, str]:
    """The paths of input_0.pb and so on, or of output_0.pb, by their numbers."""
    matches = (re.fullmatch(rf"{kind}_(\d+)\.pb", name) for name in os.listdir(folder))
    return dict(sorted((int(m[1]), os.path.join(folder, m[0])) for m in matches if m))


def position_of(path: str) -> int | None:
    match = re.fullmatch(r"input_(\d+)\.pb", os.path.basename(path))
    return int(match[1]) if match else None
