"""Tensors in awkward layouts between guard bytes, on any device that has a driver."""

import contextlib
import ctypes
import functools
from pathlib import Path
from types import SimpleNamespace

import infini._core
import numpy as np

LAYOUTS = ("dense", "padded", "transposed", "stepped", "reversed", "broadcast")
# As a float it is a NaN, so a stray read spoils the result too.
GUARD_BYTE = 0xFF
GUARD_ELEMENTS = 67
# The C API's numbers, in order.
C_DEVICES = "cpu nvidia cambricon ascend metax moore iluvatar kunlun hygon qy thead".split()  # noqa: SIM905
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


@functools.cache
def _runtime():
    return ctypes.CDLL(str(Path(infini._core.__file__).parent / "lib" / "libinfinirt.so"))


def _call(name, *arguments):
    words = [ctypes.c_void_p(value) if isinstance(value, int) else value for value in arguments]
    assert getattr(_runtime(), f"infinirt{name}")(*words) == 0, name


@contextlib.contextmanager
def _on(device):
    """The garbage collector may enter this while another device is current."""
    kind, index = ctypes.c_int(), ctypes.c_int()
    _call("GetDevice", ctypes.byref(kind), ctypes.byref(index))
    _call("SetDevice", C_DEVICES.index(device), 0)
    yield
    _call("SetDevice", kind.value, index.value)


def _strides(shape, layout):
    order = range(len(shape)) if layout == "transposed" else reversed(range(len(shape)))
    strides, step = [0] * len(shape), 2 if layout == "stepped" else 1
    for axis in order:
        strides[axis] = -step if layout == "reversed" else step
        step = step * max(shape[axis], 1) + (3 if layout == "padded" else 0)
    if layout == "broadcast" and shape:
        strides[0] = 0
    return strides


class Guarded:
    """A copy of an array, with the accessors by which `infini.ops` knows a tensor."""

    def __init__(self, array, layout, device):
        self.shape, self.dtype = array.shape, array.dtype
        self.device = SimpleNamespace(type=device, index=0)
        self._strides = _strides(array.shape, layout)
        reach = sum(abs(s) * max(n - 1, 0) for s, n in zip(self._strides, self.shape, strict=True))
        self._first = (GUARD_ELEMENTS + (reach if layout == "reversed" else 0)) * array.itemsize
        size = (reach + 1 + 2 * GUARD_ELEMENTS) * array.itemsize
        self._initial = np.full(size, GUARD_BYTE, np.uint8)
        self._view(self._initial)[...] = array
        self._memory = ctypes.c_void_p()
        with _on(device):
            _call("Malloc", ctypes.byref(self._memory), size)
            _call("Memcpy", self._memory, self._initial.ctypes.data, size, HOST_TO_DEVICE)

    def __del__(self):
        with _on(self.device.type):
            _call("Free", self._memory)

    def _view(self, memory):
        strides = [stride * self.dtype.itemsize for stride in self._strides]
        return np.ndarray(self.shape, self.dtype, memory, self._first, strides)

    def _download(self):
        memory = np.empty_like(self._initial)
        with _on(self.device.type):
            _call("DeviceSynchronize")
            _call("Memcpy", memory.ctypes.data, self._memory, memory.size, DEVICE_TO_HOST)
        return memory

    def data_ptr(self):
        return self._memory.value + self._first

    def stride(self):
        return self._strides

    def values(self):
        return self._view(self._download())

    def is_untouched(self):
        return np.array_equal(self._download(), self._initial)

    def has_intact_guards(self):
        memory = self._download()
        self._view(memory)[...] = self._view(self._initial)
        return np.array_equal(memory, self._initial)
