"""The installed C API for operators, through ctypes."""

import ctypes
from ctypes import byref, c_float, c_size_t, c_ssize_t, c_void_p

import ml_dtypes  # noqa: F401  # It teaches NumPy the name "bfloat16".
import numpy as np

DTYPES = {
    "bool": 2,
    "int8": 3,
    "uint8": 7,
    "int32": 5,
    "int64": 6,
    "float16": 12,
    "float32": 13,
    "float64": 14,
    "bfloat16": 19,
}
NOT_IMPLEMENTED, BAD_PARAM, NULL_POINTER, NOT_SUPPORTED, NOT_FOUND = 2, 3, 4, 5, 6
BAD_DTYPE, BAD_SHAPE, BAD_STRIDES, SMALL_WORKSPACE = 10, 11, 12, 13


class RefusalError(Exception):
    pass


class Library:
    def __init__(self, prefix):
        self.rt = ctypes.CDLL(str(prefix / "lib" / "libinfinirt.so"))
        self.op = ctypes.CDLL(str(prefix / "lib" / "libinfiniop.so"))
        self.op.infiniopGetLastError.restype = self.rt.infinirtGetLastError.restype = (
            ctypes.c_char_p
        )
        self.headers = "".join(path.read_text() for path in prefix.glob("include/infiniop/**/*.h"))
        self.handle = c_void_p()
        assert self.rt.infinirtSetDevice(0, 0) == 0
        self.call("CreateHandle", byref(self.handle))

    def call(self, name, *arguments):
        if status := getattr(self.op, f"infiniop{name}")(*arguments):
            raise RefusalError(status, self.op.infiniopGetLastError().decode())

    def describe(self, array):
        tensor = c_void_p()
        shape = (c_size_t * array.ndim)(*array.shape)
        strides = (c_ssize_t * array.ndim)(*(stride // array.itemsize for stride in array.strides))
        self.call(
            "CreateTensorDescriptor",
            byref(tensor),
            c_size_t(array.ndim),
            shape,
            None if array.flags.c_contiguous else strides,
            DTYPES[array.dtype.name],
        )
        return tensor

    def create(self, op, arrays, *settings):
        descriptor = c_void_p()
        tensors = [self.describe(array) for array in arrays]
        try:
            self.call(f"Create{op}Descriptor", self.handle, byref(descriptor), *tensors, *settings)
        finally:
            for tensor in tensors:
                self.call("DestroyTensorDescriptor", tensor)
        return descriptor

    def run(self, op, arrays, settings=(), scalars=(), pointers=None, shortfall=0):
        descriptor = self.create(op, arrays, *settings)
        size, workspace = c_size_t(), []
        if op != "Rearrange":
            self.call(f"Get{op}WorkspaceSize", descriptor, byref(size))
            memory = np.empty(size.value, np.uint8)
            workspace = [
                c_void_p(memory.ctypes.data if size.value else None),
                c_size_t(size.value - shortfall),
            ]
        pointers = pointers or [array.ctypes.data for array in arrays]
        try:
            self.call(
                op, descriptor, *workspace, *map(c_void_p, pointers), *map(c_float, scalars), None
            )
        finally:
            self.call(f"Destroy{op}Descriptor", descriptor)
