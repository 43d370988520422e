"""The installed C API through ctypes, in the manner of InfiniCore's test scripts."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_float, c_int, c_size_t, c_void_p

import numpy as np
import pytest
from c_library import (
    BAD_DTYPE,
    BAD_PARAM,
    BAD_SHAPE,
    BAD_STRIDES,
    NOT_FOUND,
    NOT_IMPLEMENTED,
    NOT_SUPPORTED,
    NULL_POINTER,
    SMALL_WORKSPACE,
    Library,
    RefusalError,
)

# One rounding of the result, and a few in float32 before it.
TOLERANCES = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 1e-5, "float64": 1e-12}
generator = np.random.default_rng(0)


@pytest.fixture(scope="module")
def library(prefix):
    library = Library(prefix)
    yield library
    library.call("DestroyHandle", library.handle)


@pytest.fixture(params=TOLERANCES)
def random(request):
    return lambda *shape: generator.uniform(-1, 1, shape).astype(request.param)


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def check(actual, expected):
    tolerance = TOLERANCES[actual.dtype.name]
    np.testing.assert_allclose(*wide(actual, expected), tolerance, min(tolerance, 1e-5))


@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (0.125, 1), (-2, 0.5)])
def test_gemm(library, random, alpha, beta):
    for c, a, b in [
        (random(1, 70), random(1, 300), random(300, 70)),
        (random(2, 9, 70), random(2, 9, 30), random(2, 30, 70)),
        (random(6, 90)[:, :70], random(6, 40)[:, :30], random(70, 30).T),
        (random(70, 6).T, random(30, 6).T, random(30, 70)),
        (random(3, 6, 7), random(1, 6, 5), random(5, 7)),
        (random(6, 7), random(1, 6, 5), random(5, 7)),
    ]:
        expected = alpha * np.matmul(*wide(a, b)) + beta * c.astype(np.float64)
        if beta == 0:
            c[...] = np.nan
        library.run("Gemm", [c, a, b], scalars=[alpha, beta])
        check(c, expected.reshape(c.shape))


@pytest.mark.parametrize(
    ("op", "function"),
    [("Add", np.add), ("Mul", np.multiply), ("SwiGLU", lambda a, b: a * b / (1 + np.exp(-b)))],
)
def test_elementwise(library, random, op, function):
    a, b = random(13, 4, 40)[..., ::2], random(13, 4, 20)
    repeated = np.broadcast_to(b[0], b.shape)
    for arrays in ([random(20, 4, 13).T, a, repeated], [a, a, b], [b, a, b]):
        expected = function(*wide(*arrays[1:]))
        library.run(op, arrays)
        check(arrays[0], expected)


def test_integers_add(library):
    for dtype in ("int32", "int64"):
        a = np.arange(5, dtype=dtype) + np.iinfo(dtype).max - 9
        library.run("Add", [a, a, np.full(5, 5, dtype)])
        assert a[-1] == np.iinfo(dtype).max


def test_rms_norm(library, random):
    x, y = random(2, 5, 80)[..., :70], random(2, 5, 70)
    for weight in (random(70), random(70).astype("float32" if x.itemsize == 2 else x.dtype)):
        library.run("RMSNorm", [y, x, weight], [c_float(0.25)])
        rows, scales = wide(x, weight)
        check(y, rows / np.sqrt((rows**2).mean(-1, keepdims=True) + 0.25) * scales)


def test_causal_softmax(library, random):
    for x in (random(5, 5), random(3, 20, 4).transpose(0, 2, 1)):
        rows, columns = x.shape[-2:]
        powers = np.exp(*wide(x)) * np.tri(rows, columns, columns - rows)
        library.run("CausalSoftmax", [x, x])
        check(x, powers / powers.sum(-1, keepdims=True))


@pytest.mark.parametrize(
    ("algo", "first", "second"), [(0, np.s_[::2], np.s_[1::2]), (1, np.s_[:9], np.s_[9:])]
)
def test_rope(library, random, algo, first, second):
    sin, cos = random(7, 9), random(7, 9)
    for shape, position_shape in [((4, 3, 18), 4), ((2, 4, 3, 18), 4), ((2, 4, 3, 18), (2, 4))]:
        x, y = random(*shape), random(*shape)
        positions = generator.integers(0, 7, position_shape, np.int32)
        library.run("RoPE", [y, x, positions, sin, cos], [algo])
        a, b, s, c = wide(x[..., first], x[..., second], sin[positions, None], cos[positions, None])
        check(y[..., first], a * c - b * s)
        check(y[..., second], b * c + a * s)


def test_rearrange(library, random):
    source, target = random(4, 70, 6)[:, ::-1], random(6, 70, 4).T
    library.run("Rearrange", [target, source])
    assert np.array_equal(target, source)


def floats(*shape):
    return np.ones(shape, np.float32)


def test_mistakes_give_their_status_and_leave_the_output_alone(library):
    c, a = floats(8, 8), floats(8, 8)
    repeated = np.lib.stride_tricks.as_strided(c, strides=(0, 4))
    rope = [c[:, None], a[:, None], np.arange(8), floats(7, 4), floats(7, 4)]
    for status, text, op, arrays, options in [
        (BAD_SHAPE, "b is [7, 8]", "Gemm", [c, a, floats(7, 8)], {}),
        (BAD_SHAPE, "c of shape [8, 8]", "Gemm", [c, a, floats(8, 7)], {}),
        (BAD_SHAPE, "out must be", "Rearrange", [c, floats(64)], {}),
        (BAD_DTYPE, "other is float16", "Add", [c, a, a.astype(np.float16)], {}),
        (BAD_DTYPE, "input must have", "CausalSoftmax", [c, a.astype(np.int32)], {}),
        (BAD_STRIDES, "out has shape", "Mul", [repeated, a, a], {}),
        (BAD_PARAM, "out overlaps input", "Add", [c, c.T, a], {}),
        (BAD_PARAM, "algo", "RoPE", rope, {"settings": [2]}),
        (BAD_PARAM, "positions holds 7", "RoPE", rope, {"settings": [0]}),
        (
            NULL_POINTER,
            "gate is a null",
            "SwiGLU",
            [c, a, a],
            {"pointers": [c.ctypes.data, a.ctypes.data, None]},
        ),
        (SMALL_WORKSPACE, "workspace_size", "Gemm", [c, a, a], {"scalars": [1, 0], "shortfall": 1}),
    ]:
        with pytest.raises(RefusalError) as refusal:
            library.run(op, arrays, **options)
        assert refusal.value.args[0] == status, refusal.value
        assert text in refusal.value.args[1]
        assert (c == 1).all()


def test_null_and_foreign_objects_are_refused(library):
    op, out = library.op, c_void_p(1)
    tensor, add = library.describe(floats(2)), library.create("Add", [floats(2)] * 3)
    assert op.infiniopCreateHandle(None) == NULL_POINTER
    assert op.infiniopCreateAddDescriptor(None, byref(out), tensor, tensor, tensor) == NULL_POINTER
    assert out.value is None
    assert (
        op.infiniopCreateAddDescriptor(library.handle, byref(out), tensor, tensor, None)
        == NULL_POINTER
    )
    assert op.infiniopGetLastError() == b"other is a null pointer"
    assert (
        op.infiniopCreateTensorDescriptor(byref(out), c_size_t(1), None, None, 13) == NULL_POINTER
    )
    assert op.infiniopCreateTensorDescriptor(byref(out), c_size_t(0), None, None, 99) == BAD_DTYPE
    assert op.infiniopGetAddWorkspaceSize(add, None) == NULL_POINTER
    assert op.infiniopDestroyMulDescriptor(add) == BAD_PARAM
    assert op.infiniopDestroyMulDescriptor(None) == NULL_POINTER
    assert op.infiniopSetThreadCount(library.handle, -1) == BAD_PARAM
    assert op.infiniopCreateAwqMarlinGemmDescriptor() == NOT_IMPLEMENTED
    with ThreadPoolExecutor() as pool:
        assert pool.submit(op.infiniopGetLastError).result() == b""

    device, index = c_int(-1), c_int(-1)
    library.call("GetDescriptorDeviceType", add, byref(device))
    library.call("GetDescriptorDeviceId", add, byref(index))
    assert (device.value, index.value) == (0, 0)
    library.call("DestroyAddDescriptor", add)
    library.call("DestroyTensorDescriptor", tensor)


def test_devices(library):
    rt, counts = library.rt, (c_int * 12)(*[-1] * 12)
    assert rt.infinirtInit() == rt.infinirtGetAllDeviceCount(counts) == 0
    assert (counts[0], counts[9], counts[11]) == (1, 0, -1)
    assert rt.infinirtSetDevice(0, 1) == NOT_FOUND
    assert b"cpu:1 does not exist" in rt.infinirtGetLastError()
    assert rt.infinirtSetDevice(9, 0) == rt.infinirtSetDevice(-5, 0) == NOT_SUPPORTED
