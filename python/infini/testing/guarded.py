"""Tensors in awkward layouts between guard bytes, on any device that has a driver."""

from types import SimpleNamespace

import numpy as np

from infini._core import InputError
from infini._device_array import DeviceArray
from infini.testing.record import Array

#: "aligned" is dense and starts at a multiple of 256 bytes from its allocation. The others are
#: aligned only to their element. "broadcast" repeats the first row, with a stride of 0.
LAYOUTS = ("aligned", "dense", "padded", "transposed", "stepped", "reversed", "broadcast")

# As a float it is a NaN, so a stray read spoils the result too.
_GUARD_BYTE = 0xFF
_ALIGNED_GUARD_ELEMENTS = 256
_UNALIGNED_GUARD_ELEMENTS = 67


def _strides(shape: tuple[int, ...], layout: str) -> list[int]:
    order = range(len(shape)) if layout == "transposed" else reversed(range(len(shape)))
    strides, step = [0] * len(shape), 2 if layout == "stepped" else 1
    for axis in order:
        strides[axis] = -step if layout == "reversed" else step
        step = step * max(shape[axis], 1) + (3 if layout == "padded" else 0)
    if layout == "broadcast" and shape:
        strides[0] = 0
    return strides


class GuardedTensor:
    """A copy of an array on a device, with the accessors by which `infini.ops` knows a tensor."""

    def __init__(self, array: Array, layout: str, device: str) -> None:
        if layout not in LAYOUTS:
            raise InputError(f"layout must be one of {', '.join(LAYOUTS)}, but is {layout!r}")
        self.shape, self.dtype = array.shape, array.dtype
        self._strides = _strides(array.shape, layout)
        guard = _ALIGNED_GUARD_ELEMENTS if layout == "aligned" else _UNALIGNED_GUARD_ELEMENTS
        span = sum(abs(s) * max(n - 1, 0) for s, n in zip(self._strides, self.shape, strict=True))
        self._offset = (guard + (span if layout == "reversed" else 0)) * array.itemsize
        self._initial = np.full((span + 1 + 2 * guard) * array.itemsize, _GUARD_BYTE, np.uint8)
        self._view(self._initial)[...] = array
        self._memory = DeviceArray(self._initial, device)
        device_type, _, index = self._memory.device.partition(":")
        self.device = SimpleNamespace(type=device_type, index=int(index or 0))

    def _view(self, memory: Array) -> Array:
        strides = [stride * self.dtype.itemsize for stride in self._strides]
        return np.ndarray(self.shape, self.dtype, memory, self._offset, strides)

    def data_ptr(self) -> int:
        return self._memory.data_ptr() + self._offset

    def stride(self) -> list[int]:
        return self._strides

    def initial_values(self) -> Array:
        """What was uploaded. This does not ask the device."""
        return self._view(self._initial).copy()

    def values(self) -> Array:
        """What the device holds now."""
        return self._view(self._memory.numpy())

    def is_untouched(self) -> bool:
        return np.array_equal(self._memory.numpy(), self._initial)

    def has_intact_guards(self) -> bool:
        """Whether every byte around and between the elements is as it was."""
        memory = self._memory.numpy()
        self._view(memory)[...] = self._view(self._initial)
        return np.array_equal(memory, self._initial)
