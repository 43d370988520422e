"""Graphs that are built by hand, against NumPy."""

import math

import numpy as np
import pytest
from graphs import assert_close, assert_fails
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper
from pyinfinitensor import backend

Y = object()  # The place of the output among the arguments.
generator = np.random.default_rng(0)
erf = np.vectorize(math.erf)


def t(*shape, low=-2):
    return generator.uniform(low, 2, shape).astype(np.float32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def windows(x, fill):
    """Of 3 by 2, with dilations 1 and 2, padding 1 and 0, and strides 2 and 1."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, :, :, ::2]


def rope(positions, x):
    pairs = x.reshape(*x.shape[:2], -1, 2, 64)
    angles = positions[..., None, None] * 10000 ** -(np.arange(64) / 64)
    turned = (pairs[..., 0, :] + 1j * pairs[..., 1, :]) * np.exp(1j * angles)
    return np.stack([turned.real, turned.imag], -2).reshape(x.shape)


def grouped_conv(x, w):
    groups = zip(np.split(windows(x, 0), 2, 1), np.split(w, 2), strict=True)
    return np.concatenate([np.einsum("ncyxij,ocij->noyx", *pair) for pair in groups], 1)


def normalized(x, eps):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


UNARY = {
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "hardSigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "hardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "erf": erf,
    "abs": np.abs,
    "neg": np.negative,
    "shape": np.shape,
    "identity": np.copy,
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "pRelu": lambda x, slope: np.where(x < 0, x * slope, x),
    "RMSNorm": lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w,
}
POOL = (3, 2, 1, 2, 1, 0, 2, 1, 0)
CASES = [
    *((name, (t(2, 3), Y), function) for name, function in UNARY.items()),
    *((name, (t(2, 3), t(3), Y), function) for name, function in BINARY.items()),
    ("sqrt", (t(3, low=0), Y), np.sqrt),
    ("pow", (t(2, 3, low=0), t(3), Y), np.power),
    ("add", (np.uint32([1, 2]), np.uint32([3]), Y), np.add),
    ("RoPE", (np.int32([[0, 3, 9], [1, 2, 40]]), t(2, 3, 256), Y), rope),
    ("softmax", (t(2, 3, 4), Y, 1), lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
    ("flatten", (t(2, 3, 4), Y, 2), lambda x: x.reshape(6, 4)),
    ("leakyRelu", (t(9), Y, 0.25), lambda x: np.where(x < 0, x / 4, x)),
    ("elu", (t(9), Y, 2), lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
    ("clip", (t(9), Y, None, 0.5), lambda x: np.minimum(x, 0.5)),
    ("cast", (t(9), Y, TensorProto.INT32), lambda x: x.astype(np.int32)),
    ("transpose", (t(2, 3, 4), Y, [1, 2, 0]), lambda x: x.transpose(1, 2, 0)),
    ("reshape", (t(2, 3), Y, [3, -1]), lambda x: x.reshape(3, 2)),
    ("expand", (t(3, 1), Y, [2, 3, 4]), lambda x: np.broadcast_to(x, (2, 3, 4))),
    ("squeeze", (t(1, 3, 1), Y, [2]), lambda x: x[..., 0]),
    ("unsqueeze", (t(3), Y, [0, 2]), lambda x: x[None, :, None]),
    ("reduceMean", (t(2, 3), Y, [1], True), lambda x: x.mean(1, keepdims=True)),
    ("reduceSum", (t(2, 3), Y, None, False), np.sum),
    ("slice", (t(4, 5), Y, [1], [5], [1], [2]), lambda x: x[:, 1::2]),
    ("slice", (t(4, 5), Y, [1, 0], [3, 2], None, None), lambda x: x[1:3, :2]),
    ("pad", (t(2, 3), Y, [1, 2], [1]), lambda x: np.pad(x, [(0, 0), (1, 2)])),
    ("maxPool", (t(1, 2, 5, 6), Y, *POOL), lambda x: windows(x, -np.inf).max((-2, -1))),
    ("avgPool", (t(1, 2, 5, 6), Y, *POOL), lambda x: windows(x, 0).mean((-2, -1))),
    ("conv", (t(1, 4, 5, 6), t(6, 2, 3, 2), Y, 1, 0, 2, 1, 1, 2), grouped_conv),
    (
        "matmul",
        (t(2, 3), t(3, 4), Y, False, False, None, backend.ActType.Linear, "default"),
        np.matmul,
    ),
    (
        "matmul",
        (t(5, 3, 2), t(4, 3), Y, True, True, t(4), backend.ActType.Tanh, "default"),
        lambda a, b, bias: np.tanh(a.swapaxes(1, 2) @ b.T + bias),
    ),
    (
        "batchNormalization",
        (t(2, 3), Y, t(3), t(3, low=0), t(3), t(3), 0.9, 0.125, False),
        lambda x, mean, var, scale, bias: (x - mean) / np.sqrt(var + 0.125) * scale + bias,
    ),
    (
        "layerNormalization",
        (t(2, 5), t(5), Y, t(5), 0.125, -1, 1),
        lambda x, scale, bias: normalized(x, 0.125) * scale + bias,
    ),
    ("gather", (t(2, 3), np.int32([[2], [0]]), Y, 1), lambda x, i: x[:, i]),
    (
        "gatherElements",
        (t(2, 3), np.int64([[2], [0]]), Y, 1),
        lambda x, i: np.take_along_axis(x, i, 1),
    ),
    ("where", (t(3), t(2, 3), np.uint8([1, 0, 2]), Y), lambda a, b, c: np.where(c, a, b)),
]


@pytest.fixture
def handler(device):
    return backend.GraphHandler(backend.Runtime(device))


def holding(handler, array):
    tensor = handler.tensor(array.shape, helper.np_dtype_to_tensor_dtype(array.dtype))
    tensor.copyin_numpy(array)
    return tensor


@pytest.mark.parametrize("gives_output", [False, True])
@pytest.mark.parametrize(("name", "arguments", "function"), CASES, ids=[case[0] for case in CASES])
def test_operators(handler, name, arguments, function, gives_output):
    expected = np.asarray(function(*(x for x in arguments if isinstance(x, np.ndarray))))
    expected = expected.astype(np.float32) if expected.dtype.kind == "f" else expected
    given = holding(handler, np.zeros_like(expected)) if gives_output else None
    tensors = [holding(handler, x) if isinstance(x, np.ndarray) else x for x in arguments]
    y = getattr(handler, name)(*(given if x is Y else x for x in tensors))
    assert y is (given or y)
    assert y.shape() == handler.getDims(y) == list(expected.shape)
    handler.data_malloc()
    handler.run()
    assert_close(y.copyout_numpy(), expected)


def test_split_and_concat(handler):
    x = holding(handler, array := t(2, 7))
    assert [part.shape()[1] for part in handler.split(x, None, 1, 3)] == [2, 2, 3]
    y = handler.concat(handler.split(x, None, -1, [2, 5])[::-1], None, 1)
    handler.run()
    assert_close(y.copyout_numpy(), np.roll(array, -2, 1))
    parts = handler.split(x, None, 1, np.int64(2))
    handler.change_shape([2, 15], x.fuid())
    assert [part.shape()[1] for part in parts] == [7, 8]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.float16])
@pytest.mark.parametrize("bounds", [(-1e30, 1e30), (-1, 6), (2, math.inf), (-math.inf, 1000)])
def test_bounds_beyond_a_type_do_not_wrap(handler, dtype, bounds):
    array = np.array([0, 3, 100], dtype)
    y = handler.clip(holding(handler, array), None, *bounds)
    handler.run()
    assert_close(y.copyout_numpy(), np.clip(array.astype(float), *bounds).astype(dtype))


def test_a_new_operator_leaves_the_last_run_readable(handler):
    middle = handler.neg(holding(handler, array := t(3)), None)
    y = handler.abs(middle, None)
    handler.run()
    later = handler.relu(y, None)
    assert_close([middle.copyout_numpy(), later.copyout_numpy()], [-array, 0 * array])


def test_a_graph_describes_itself_and_sorts_itself(handler):
    x, middle = holding(handler, array := t(3)), handler.tensor([3], 1)
    y = handler.relu(middle, None)
    handler.neg(x, middle)
    assert handler.topo_sort()
    first, second = handler.operators()
    assert (first.op_type().id(), second.op_type().id()) == (
        backend.OpTypeId.Neg,
        backend.OpTypeId.Relu,
    )
    assert (first.inputs(), first.outputs(), y.src(), x.src()) == ([x], [middle], second, None)
    assert (middle.has_target(), y.has_target(), backend.tensor_dtype(y)) == (True, False, 1)
    handler.run()
    assert_close(y.copyout_numpy(), np.maximum(-array, 0))
    handler.abs(y, x)
    assert not handler.topo_sort()
    assert_fails(handler.run, "no outputs")


def test_every_tensor_has_the_value_of_the_last_run(handler):
    x, weight = holding(handler, t(2, 3)), handler.tensor([3, 4], 1)
    weight.set_weight()
    product = handler.matmul(x, weight, None, False, False, None, backend.ActType.Linear, "default")
    y = handler.relu(product, None)
    for rows in (2, 2, 5, 1):
        handler.change_shape([rows, 3], x.fuid())
        handler.shape_infer()
        assert product.shape() == y.shape() == [rows, 4]
        x.copyin_numpy(a := t(rows, 3))
        weight.copyin_numpy(b := t(3, 4))
        handler.run()
        x.copyin_numpy(a * 2)
        weight.copyin_numpy(b * 2)
        handler.tune()
        assert handler.get_perf_time() > 0
        assert_close([product.copyout_numpy(), y.copyout_numpy()], [a @ b, np.maximum(a @ b, 0)])


def test_a_bad_operator_is_refused_and_leaves_no_trace(handler):
    x, other = handler.tensor([2, 3], 1), handler.tensor([4], 1)
    foreign = backend.GraphHandler(backend.cpu_runtime()).tensor([1], 1)
    for action, text in [
        (lambda: handler.add(x, other, None), "[2, 3]"),
        (lambda: handler.relu(x, other), "float32[2, 3] does not fit"),
        (lambda: handler.relu(x, x), "cannot write"),
        (lambda: handler.relu(foreign, None), "its own graph"),
        (lambda: handler.softmax(x, None, 2), "axis"),
        (lambda: handler.split(x, None, 1, 0), "cannot be split"),
        (lambda: handler.change_shape([1], -1), "fuid"),
        (lambda: backend.GraphHandler("cpu"), "cpu_runtime"),
    ]:
        assert_fails(action, text)
    assert (handler.operators(), x.has_target()) == ([], False)


def test_there_is_one_class_of_runtime(device):
    runtime = backend.cpu_runtime()
    assert type(runtime) is type(backend.CpuRuntime()) is backend.Runtime
    assert isinstance(runtime, backend.CpuRuntime)
    if device == "nvidia":
        assert type(backend.cuda_runtime()) is type(backend.CudaRuntime(0, 4)) is backend.Runtime
        assert not isinstance(runtime, backend.CudaRuntime)
        assert_fails(lambda: backend.CudaRuntime(cuda_graph_cache_capacity=0), "positive")
    elif not hasattr(backend, "cuda_runtime"):
        assert_fails(lambda: backend.cuda_runtime(0), "no CUDA runtime")
