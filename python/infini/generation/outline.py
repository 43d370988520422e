"""Reads an ONNX file's graph without its weights, which onnx.load would hold in memory twice."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import onnx
from onnx import ModelProto, TensorProto
from onnx.external_data_helper import ExternalDataInfo

#: Tensors of more bytes than this are left in the file.
_SMALL = 1024

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class _Field(NamedTuple):
    """One field of a protobuf message, by its offsets in the file."""

    number: int
    start: int
    payload: int
    end: int


def read_outline(path: Path) -> ModelProto:
    """Large initializers become external data, in the file itself."""
    model = ModelProto()
    with path.open("rb") as file:
        for field in _fields(file, 0, os.fstat(file.fileno()).st_size):
            if field.number == ModelProto.GRAPH_FIELD_NUMBER:
                _read_graph(file, field, model.graph, path.name)
            else:
                model.MergeFromString(_read(file, field))
    return model


def load_data(tensor: TensorProto, folder: Path) -> None:
    """Brings external data into the tensor. The engine must have accepted its location."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return
    place = ExternalDataInfo(tensor)
    with (folder / place.location).open("rb") as file:
        file.seek(place.offset or 0)
        size = place.length or _byte_count(tensor)
        tensor.raw_data = file.read(size)
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]


def _byte_count(tensor: TensorProto) -> int:
    itemsize: int = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return int(math.prod(tensor.dims)) * itemsize


def _read_graph(file: BinaryIO, message: _Field, graph: onnx.GraphProto, file_name: str) -> None:
    for field in _fields(file, message.payload, message.end):
        if field.number == graph.INITIALIZER_FIELD_NUMBER and field.end - field.payload > _SMALL:
            _read_tensor(file, field, graph.initializer.add(), file_name)
        else:
            graph.MergeFromString(_read(file, field))


def _read_tensor(file: BinaryIO, message: _Field, tensor: TensorProto, file_name: str) -> None:
    data = None
    for field in _fields(file, message.payload, message.end):
        if field.number == TensorProto.RAW_DATA_FIELD_NUMBER:
            data = field
        else:
            tensor.MergeFromString(_read(file, field))
    if data is not None and tensor.data_location != TensorProto.EXTERNAL:
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": file_name, "offset": data.payload, "length": data.end - data.payload}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))


def _fields(file: BinaryIO, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        file.seek(start)
        number, wire_type = divmod(_varint(file), 8)
        if wire_type == _VARINT:
            _varint(file)
        size = _varint(file) if wire_type == _LENGTH_DELIMITED else _FIXED_SIZES.get(wire_type, 0)
        field = _Field(number, start, file.tell(), file.tell() + size)
        if field.end > end:
            raise EOFError("a field runs past the end of its message")
        yield field
        start = field.end


def _varint(file: BinaryIO) -> int:
    value = shift = 0
    while byte := file.read(1):
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
        shift += 7
    raise EOFError("the file ends inside a number")


def _read(file: BinaryIO, field: _Field) -> bytes:
    file.seek(field.start)
    return file.read(field.end - field.start)
