"""The copy methods of pyinfinitensor's tensors."""

import numpy as np
import pytest
from graphs import assert_fails
from onnx import helper
from pyinfinitensor import backend

TYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64
    float8_e4m3fn int4""".split()  # noqa: SIM905
LISTED = {"float": "float32", "int8": "int8", "uint8": "uint8", "int32": "int32", "int64": "int64"}


@pytest.fixture
def handler(device):
    return backend.GraphHandler(backend.Runtime(device))


def tensor_for(handler, shape, dtype):
    return handler.tensor(shape, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@pytest.mark.filterwarnings("ignore::infini.FallbackWarning")
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(), (5,), (2, 0), (3, 4), (2, 3, 1, 4, 2)], ids=str)
def test_arrays_of_every_type_and_rank(handler, g, dtype, shape):
    array = g.rng.integers(0, 7, shape[::-1]).astype(dtype).T
    x = tensor_for(handler, shape, dtype)
    y = handler.transpose(x, None, None)
    handler.data_malloc()
    x.copyin_numpy(array)
    handler.run()
    for tensor, expected in [(x, array), (y, array.T)]:
        first, second = tensor.copyout_numpy(), tensor.copyout_numpy()
        assert (first.dtype, first.shape, first.tobytes()) == (
            dtype,
            expected.shape,
            expected.tobytes(),
        )
        assert first.strides == np.empty(expected.shape, dtype).strides
        assert first.flags.writeable
        assert not np.may_share_memory(first, second)


def test_a_copy_in_is_a_copy_of_any_view(handler, g):
    whole = g.random(4, 6)
    x = tensor_for(handler, [2, 3], "float32")
    for view in (
        whole[::-2, ::2],
        np.broadcast_to(whole[0, :3], (2, 3)),
        whole[:2, :3].astype(">f4"),
    ):
        expected = view.astype(np.float32)
        x.copyin_numpy(view)
        whole += 1
        np.testing.assert_array_equal(x.copyout_numpy(), expected, strict=True)


@pytest.mark.parametrize("name", LISTED)
def test_lists(handler, name):
    x = tensor_for(handler, [2, 2], LISTED[name])
    getattr(x, f"copyin_{name}")([1, 2, 3, 127])
    assert x.copyout_numpy().tolist() == [[1, 2], [3, 127]]
    assert getattr(x, f"copyout_{name}")() == [1, 2, 3, 127]


def test_float16_is_listed_as_its_bits(handler):
    x = tensor_for(handler, [2], "float16")
    x.copyin_float16([0x3C00, 0xC000])
    assert (x.copyout_numpy().tolist(), x.copyout_float16()) == ([1, -2], [0x3C00, 0xC000])


def test_copy_data(handler, g):
    a, b, flat = (tensor_for(handler, shape, "float32") for shape in ([2, 3], [2, 3], [6]))
    a.copyin_numpy(array := g.random(2, 3))
    b.copy_data(a)
    flat.copy_data(a)
    a.copyin_numpy(array * 2)
    assert (b.copyout_float(), flat.copyout_float()) == (array.ravel().tolist(),) * 2


def test_a_wrong_shape_or_type_is_refused_and_changes_nothing(handler):
    x, small = tensor_for(handler, [2, 3], "float32"), tensor_for(handler, [1], "int8")
    x.copyin_float(range(6))
    for action, text in [
        (lambda: x.copyin_numpy(np.zeros((2, 3), np.int32)), "int32[2, 3] does not fit"),
        (lambda: x.copyin_numpy(np.zeros((2, 3))), "float64[2, 3] does not fit"),
        (lambda: x.copyin_numpy(np.zeros((3, 2), np.float32)), "float32[3, 2] does not fit"),
        (lambda: x.copyin_numpy(None), "object[] does not fit"),
        (lambda: x.copyin_float([1.0]), "float32[1] does not fit"),
        (lambda: x.copyin_float(["1"] * 6), "needs a list of float32"),
        (lambda: x.copyin_int32([0] * 6), "is float32[2, 3]"),
        (x.copyout_int32, "is float32[2, 3]"),
        (lambda: x.copy_data(small), "int8[1] does not fit"),
        (lambda: x.copy_data(np.zeros(6)), "needs a Tensor"),
        (lambda: small.copyin_int8([128]), "cannot hold 128"),
        (lambda: small.copyin_int8([1.5]), "needs a list of int8"),
        (lambda: handler.tensor([-1], 1), "negative"),
        (lambda: handler.tensor([1], 99), "99 is not"),
    ]:
        assert_fails(action, text)
    assert x.copyout_float() == [0, 1, 2, 3, 4, 5]
