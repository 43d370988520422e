"""Arrays in the memory of a device."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from infini import _core, ops
from infini._core import InputError
from infini._tensors import as_array, checked_shape, is_native

_DLPACK_DEVICES = {"cpu": 1, "nvidia": 2}
_DLPACK_NAMES = {number: name for name, number in _DLPACK_DEVICES.items()}
_DLPACK_KINDS = {"i": 0, "u": 1, "f": 2, "b": 6}
_DLPACK_BFLOAT = 4
_DLPACK_DEFAULT_STREAM = 1
_DLPACK_NO_ORDERING = -1


def _bytes_of(array: NDArray[Any], order: Any) -> NDArray[np.uint8]:
    return array.ravel(order).view(np.uint8)


def _checked_type(dtype: DTypeLike) -> np.dtype[Any]:
    checked: np.dtype[Any] = np.dtype(dtype)
    if is_native(checked) and checked.kind not in _DLPACK_KINDS:
        raise InputError(f"a DeviceArray holds real numbers or booleans, not {checked}")
    return checked.newbyteorder("=")


def checked_stream(stream: Any) -> int:
    if not (hasattr(stream, "__index__") and 0 <= operator.index(stream) < 2**64):
        raise InputError(f"stream must be a handle as an integer from 0 up, but is {stream!r}")
    return operator.index(stream)


class DeviceArray:
    """A dense array on a device, for models, `infini.ops`, and any library that takes DLPack.

    `DeviceArray(array, "cuda")` copies an array there. One in column-major order stays so.
    """

    def __init__(self, array: ArrayLike, device: str) -> None:
        host = as_array(array)
        host = host.astype(_checked_type(host.dtype), copy=False)
        self._order = "F" if np.isfortran(host) else "C"
        self._shape, self._dtype = host.shape, host.dtype
        self._memory = _core.DeviceMemory(host.nbytes, str(device), 0)
        self._memory.write(_bytes_of(host, self._order))

    @classmethod
    def empty(
        cls, shape: Sequence[int], dtype: DTypeLike, device: str, stream: int = 0
    ) -> DeviceArray:
        """Returns an array whose elements are not set, for work on a stream."""
        sizes, checked = checked_shape(shape), _checked_type(dtype)
        size = min(math.prod(sizes) * checked.itemsize, 2**63)
        return cls._around(
            _core.DeviceMemory(size, str(device), checked_stream(stream)), sizes, checked
        )

    @classmethod
    def _around(
        cls, memory: _core.DeviceMemory, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> DeviceArray:
        array = cls.__new__(cls)
        array._memory, array._shape, array._dtype, array._order = memory, shape, dtype, "C"
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._dtype

    @property
    def device(self) -> str:
        """Where it is, as in "nvidia:0"."""
        return self._memory.device()

    @property
    def stream(self) -> int:
        """The handle of the stream that all work on it is ordered in; 0 is the default one."""
        return self._memory.stream()

    def data_ptr(self) -> int:
        """Returns the address of its first element on the device."""
        return self._memory.address()

    def stride(self) -> tuple[int, ...]:
        """Returns the step of each axis, in elements."""
        sizes = [max(size, 1) for size in self._shape]
        if self._order == "F":
            return tuple(math.prod(sizes[:axis]) for axis in range(len(sizes)))
        return tuple(math.prod(sizes[axis + 1 :]) for axis in range(len(sizes)))

    def numpy(self) -> NDArray[Any]:
        """Returns a copy in host memory, once the work on its stream is done."""
        host = np.empty(self._shape, self._dtype, "F" if self._order == "F" else "C")
        self._memory.read(_bytes_of(host, self._order))
        return host

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        name, _, index = self.device.partition(":")
        if name not in _DLPACK_DEVICES:
            raise BufferError(f"DLPack has no number for {name}; use data_ptr() or numpy()")
        return _DLPACK_DEVICES[name], int(index or 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Exports the array itself, or a copy if `copy` is true or `dl_device` is elsewhere."""
        device = self._device_numbered(*(dl_device or self.__dlpack_device__()))
        if device == self.device:
            exported = self._copy() if copy else self
        elif copy is False:
            raise BufferError(f"an array on {self.device} cannot reach {device} without a copy")
        else:
            exported = DeviceArray(self.numpy(), device)
        capsule = exported._export(None if device.startswith("cpu") else stream)
        if max_version is None or max_version[0] < 1:
            return capsule
        return _core.add_dlpack_version(capsule, exported is not self)

    @staticmethod
    def _device_numbered(kind: int, index: int) -> str:
        if kind not in _DLPACK_NAMES:
            raise BufferError(f"an array cannot be exported to DLPack's device type {kind}")
        return f"{_DLPACK_NAMES[kind]}:{index}"

    def _copy(self) -> DeviceArray:
        result = DeviceArray.empty(self._shape, self._dtype, self.device, self.stream)
        ops.copy(self, result, fallback=True)
        return result

    def _export(self, stream: int | None) -> object:
        if self._dtype.name != "bfloat16" and not is_native(self._dtype):
            raise BufferError(f"{self._dtype} is not exported through DLPack; use numpy()")
        code = _DLPACK_KINDS[self._dtype.kind] if is_native(self._dtype) else _DLPACK_BFLOAT
        consumers_stream = 0 if stream in (None, _DLPACK_DEFAULT_STREAM) else stream
        if stream == _DLPACK_NO_ORDERING:
            consumers_stream = self.stream
        bits = 8 * self._dtype.itemsize
        return self._memory.export(
            self._shape, self.stride(), code, bits, checked_stream(consumers_stream)
        )

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __reduce__(self) -> tuple[type[DeviceArray], tuple[NDArray[Any], str]]:
        return DeviceArray, (self.numpy(), self.device)

    def __repr__(self) -> str:
        return f"<infini.DeviceArray {self._dtype}{list(self._shape)} on {self.device}>"
