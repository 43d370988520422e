"""A DeviceArray as a producer of DLPack, with NumPy as the consumer."""

import ctypes
import gc
import sys

import numpy as np
import pytest
from infini import DeviceArray

VALUES = np.random.default_rng(0).standard_normal((3, 5), np.float32)


def header_of(capsule):
    """The major version and the flags."""
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, b"dltensor_versioned"
    )
    flags = ctypes.c_uint64.from_address(address + 24)
    return ctypes.c_uint32.from_address(address).value, flags.value


@pytest.mark.parametrize("values", [VALUES, VALUES.T, VALUES > 0, np.array(7)])
@pytest.mark.parametrize("copy", [None, False, True])
def test_a_copy_is_made_only_on_request(values, copy):
    array = DeviceArray(values, "cpu")
    taken = np.from_dlpack(array, device="cpu", copy=copy)
    np.testing.assert_array_equal(taken, values, strict=True)
    taken[...] = 0
    np.testing.assert_array_equal(array.numpy(), values if copy else taken)


def test_the_capsule_has_the_version_that_the_consumer_knows():
    array = DeviceArray(VALUES, "cpu")
    assert '"dltensor"' in repr(array.__dlpack__())
    assert '"dltensor"' in repr(array.__dlpack__(max_version=(0, 8)))
    assert header_of(array.__dlpack__(max_version=(2, 0))) == (1, 0)
    assert header_of(array.__dlpack__(max_version=(1, 0), copy=True)) == (1, 2)


def test_the_memory_is_held_until_the_consumer_lets_go():
    array = DeviceArray(VALUES, "cpu")
    alone = sys.getrefcount(array._memory)
    holders = [array.__dlpack__(max_version=(1, 0)), np.from_dlpack(array)]
    while_lent = sys.getrefcount(array._memory)
    holders.clear()
    gc.collect()
    afterwards = sys.getrefcount(array._memory)
    assert (while_lent, afterwards) == (alone + 2, alone)


@pytest.mark.parametrize(("place", "copy"), [((4, 0), None), ((2, 0), False)])
def test_a_device_that_cannot_be_reached_is_a_buffer_error(place, copy):
    with pytest.raises(BufferError):
        DeviceArray(VALUES, "cpu").__dlpack__(dl_device=place, copy=copy)
