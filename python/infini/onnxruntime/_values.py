"""OrtValue: an array on the host or a device, a sequence, or no value."""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini import DeviceArray, _core, ops
from infini._tensors import as_array, checked_shape, dtype_named
from infini.onnxruntime._errors import InvalidArgument, retyping
from infini.onnxruntime._metadata import type_name

# By their numbers in ONNX, for the types whose elements lie in memory as they do in its files.
_ELEMENT_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "string",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
}


def numeric_type(element_type: Any) -> np.dtype[Any]:
    """From a NumPy type, or its number in ONNX."""
    try:
        is_number = isinstance(element_type, int)
        dtype = dtype_named(_ELEMENT_TYPES[element_type]) if is_number else np.dtype(element_type)
    except (KeyError, TypeError):
        dtype = None
    if element_type is None or dtype is None or dtype.name not in _ELEMENT_TYPES.values():
        raise InvalidArgument(
            f"{element_type!r} is not among the numeric types that an OrtValue can hold"
        )
    return dtype


def device_named(device_type: str, device_id: int) -> str:
    if device_type not in ("cpu", "cuda", "gpu"):
        raise InvalidArgument(f'the device type must be "cpu" or "cuda", not {device_type!r}')
    return "cpu" if device_type == "cpu" else f"nvidia:{device_id}"


@dataclass(frozen=True)
class _Place:
    type: str
    index: int


@dataclass(frozen=True)
class DevicePointer:
    """Dense memory on a device that belongs to the caller, with PyTorch's accessors."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    device: _Place

    def data_ptr(self) -> int:
        return self.address

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))


def _device_of(tensor: Any) -> str:
    place = _core.locate(tensor)
    if place is None:
        raise InvalidArgument(f"{type(tensor).__name__} is no tensor")
    return place[0]


def tensor_at(address: int, shape: Sequence[int], element_type: Any, device: str) -> Any:
    """A view of the caller's memory, which must be as large as the shape says."""
    sizes, dtype = checked_shape(shape), numeric_type(element_type)
    size = math.prod(sizes) * dtype.itemsize
    address = operator.index(address) if hasattr(address, "__index__") else address
    if size > 0 and not (isinstance(address, int) and 0 < address < 2**64):
        raise InvalidArgument(f"buffer_ptr must be an address, but is {address!r}")
    if device != "cpu":
        name, _, index = device.partition(":")
        return DevicePointer(address or 0, sizes, dtype, _Place(name, int(index)))
    memory = memoryview((ctypes.c_byte * size).from_address(address)) if size else None
    return np.ndarray(sizes, dtype, memory)


@dataclass(frozen=True)
class OrtDevice:
    """The CPU, or a GPU by its index."""

    _type: str
    _index: int

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        """From "cpu" or "cuda"."""
        device_named(ort_device_name, device_id)
        return OrtDevice(ort_device_name, device_id)

    def device_id(self) -> int:
        """Returns the index."""
        return self._index

    def device_type(self) -> int:
        """Returns 0 for the CPU, and 1 for a GPU."""
        return int(self._type != "cpu")


class OrtValue:
    """Holds its data without a copy, where that is dense and on the right device."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """Shares the array's memory on the CPU, and copies it to another device."""
        device = device_named(device_type, device_id)
        array = np.asarray(numpy_obj, order="C")
        numeric_type(array.dtype)
        with retyping():
            return cls(array if device == "cpu" else DeviceArray(array, device))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> OrtValue:
        """Reads the array's bits as another type of the same size."""
        dtype = numeric_type(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise InvalidArgument(f"the elements of {data.dtype} and {dtype} differ in size")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """Its elements are not set."""
        device, dtype = device_named(device_type, device_id), numeric_type(element_type)
        with retyping():
            sizes = checked_shape(shape)
            return cls(
                np.empty(sizes, dtype)
                if device == "cpu"
                else DeviceArray.empty(sizes, dtype, device)
            )

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """Shares the memory of a tensor of any library."""
        if not hasattr(data, "__dlpack_device__"):
            raise InvalidArgument("pass the tensor itself, not a DLPack capsule")
        # Through DLPack, NumPy 1.26 would make its own arrays read-only.
        if isinstance(data, np.ndarray) or data.__dlpack_device__()[0] != 1:
            return cls(data)
        try:
            return cls(np.from_dlpack(data))
        except (BufferError, RuntimeError) as error:
            raise InvalidArgument(f"NumPy cannot share it: {error}; bind its address") from None

    def has_value(self) -> bool:
        """Returns false for an optional without a value."""
        return self._value is not None

    def is_tensor(self) -> bool:
        """Returns whether it is one array."""
        return self.has_value() and not isinstance(self._value, list)

    def is_tensor_sequence(self) -> bool:
        """Returns whether it is a list of arrays."""
        return isinstance(self._value, list) and not any(isinstance(v, dict) for v in self._value)

    def is_sparse_tensor(self) -> bool:
        """Returns false, since Infini has none."""
        return False

    def shape(self) -> list[int]:
        """Returns the tensor's sizes."""
        return list(self._tensor().shape)

    def data_type(self) -> str:
        """Returns a text such as "tensor(float)"."""
        if self.is_tensor_sequence() and self._value:
            return f"seq({OrtValue(self._value[0]).data_type()})"
        return f"tensor({type_name(self._dtype())})"

    def element_type(self) -> int:
        """Returns the number that the type of its elements has in ONNX."""
        numbers = {name: number for number, name in _ELEMENT_TYPES.items()}
        dtype = self._dtype()
        return numbers["string" if dtype.kind == "O" else numeric_type(dtype).name]

    def tensor_size_in_bytes(self) -> int:
        """Returns the size of all its elements."""
        return math.prod(self.shape()) * self._dtype().itemsize

    def device_name(self) -> str:
        """Returns "cpu" or "cuda"."""
        return "cpu" if isinstance(self._value, np.ndarray | list | None) else "cuda"

    def data_ptr(self) -> int:
        """Returns the address of its first element."""
        tensor = self._tensor()
        return int(tensor.ctypes.data if isinstance(tensor, np.ndarray) else tensor.data_ptr())

    def numpy(self) -> NDArray[Any]:
        """Returns the array itself, or a copy from a device."""
        tensor = self._tensor()
        if isinstance(tensor, np.ndarray | DeviceArray):
            return as_array(tensor)
        with retyping():
            copy = DeviceArray.empty(tensor.shape, self._dtype(), _device_of(tensor))
            ops.copy(tensor, copy)
            return copy.numpy()

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        """Copies data of the same type and number of elements into its memory."""
        given = data.numpy() if isinstance(data, OrtValue) else np.asarray(data)
        target = self._tensor()
        if given.dtype != self._dtype() or given.size != math.prod(target.shape):
            raise InvalidArgument(
                f"the value is {self._dtype()}{self.shape()}, "
                f"but the update is {given.dtype}{list(given.shape)}"
            )
        given = given.reshape(target.shape)
        if isinstance(target, np.ndarray):
            target[...] = given
            return
        with retyping():
            ops.copy(DeviceArray(given, _device_of(target)), target)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor().__dlpack_device__()

    def _tensor(self) -> Any:
        if not self.is_tensor():
            raise InvalidArgument("the OrtValue holds no tensor")
        return self._value

    def _dtype(self) -> np.dtype[Any]:
        dtype = self._tensor().dtype
        return dtype if isinstance(dtype, np.dtype) else dtype_named(str(dtype).rpartition(".")[2])
