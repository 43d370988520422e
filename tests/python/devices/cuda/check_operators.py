"""Operators on "cuda": sizes that take other paths than the records' do, and the ways in."""

import ctypes
import pickle
from pathlib import Path
from types import SimpleNamespace

import infini
import ml_dtypes
import numpy as np
import pytest
from graphs import assert_fails
from infini import DeviceArray, ops
from infini.testing import RECORDS, Random
from infini.testing.record import NO_KERNEL
from on_cuda import OnlyDlpack

REFERENCE_INDEX = 7
# Relative to the largest element: sums in float32, and two roundings to a half type.
TOLERANCES = {"float32": 1e-5, "float16": 1.5e-3, "bfloat16": 1.2e-2}
generator = np.random.default_rng(0)


@pytest.fixture(params=TOLERANCES)
def t(request):
    return lambda *shape: generator.uniform(-1, 1, shape).astype(request.param)


def placed(value):
    if isinstance(value, list):
        return [placed(item) for item in value]
    return DeviceArray(value, "cuda") if isinstance(value, np.ndarray) else value


def check(kernels, operator, *arguments, **named):
    """Against the CPU's reference kernel, which the records hold against NumPy."""
    expected = operator(*arguments, **named, implementation_index=REFERENCE_INDEX)
    actual = operator(*map(placed, arguments), **named, fallback=False)
    assert ops.last_kernel() in [f"{kernel}.cuda" for kernel in kernels.split()]
    pairs = zip(actual, expected, strict=True) if type(actual) is tuple else [(actual, expected)]
    for ours, wanted in pairs:
        wide = wanted.astype(np.float64)
        allowed = TOLERANCES.get(wanted.dtype.name, 0) * np.abs(wide[np.isfinite(wide)]).max(
            initial=0
        )
        np.testing.assert_allclose(ours.numpy().astype(np.float64), wide, 0, allowed, strict=True)


@pytest.mark.parametrize("length", [1, 127, 520, 1031, 4096, 5000, 16384, 17001])
def test_rows_for_a_warp_a_block_and_beyond_the_registers(t, length):
    x, weight = t(5, length), t(length)
    check("softmax", ops.softmax, x * x.dtype.type(9))
    check("softmax", ops.log_softmax, x)
    check("softmax", ops.causal_softmax, x[:length])
    check("norm", ops.layer_norm, x + x.dtype.type(3), weight, t(length))
    check("norm", ops.rms_norm, x, weight)
    check("norm", ops.add_rms_norm, x, t(5, length), weight)
    check("elementwise", ops.gelu, x)
    check("elementwise", ops.swiglu, x, t(5, length))


class Rows:
    """Some columns of a DeviceArray."""

    def __init__(self, array, first, count):
        self.whole, self.shape, self.dtype = array, (array.shape[0], count), array.dtype
        self.device, self.stride = SimpleNamespace(type="cuda", index=0), array.stride
        self.data_ptr = lambda: array.data_ptr() + first * array.dtype.itemsize


@pytest.mark.parametrize(("first", "pitch"), [(0, 1024), (8, 1040), (1, 1040), (0, 1027)])
def test_rows_in_place_at_every_alignment(t, first, pitch):
    whole, weight = t(3, pitch), t(1024)
    for operator, more in [(ops.softmax, []), (ops.rms_norm, [weight]), (ops.silu, [])]:
        rows, expected = Rows(placed(whole), first, 1024), whole.copy()
        operator(rows, *placed(more), out=rows, fallback=False)
        expected[:, first : first + 1024] = operator(whole[:, first : first + 1024], *more)
        pair = rows.whole.numpy().astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(*pair, TOLERANCES[whole.dtype.name], 1e-7)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((70001,), [0]),
        ((3, 20011), [1]),
        ((20011, 3), [0]),
        ((300, 301), [0]),
        ((9, 50, 70), [0, 2]),
    ],
)
def test_reductions_in_one_part_and_in_many(t, shape, axes):
    x = np.abs(t(*shape))
    for operator in (ops.reduce_mean, ops.reduce_max, ops.reduce_min):
        check("reduce", operator, x, axes)
    check("reduce", ops.reduce_sum, generator.integers(-(2**40), 2**40, shape), axes)


@pytest.mark.parametrize(
    ("kernel", "queries", "keys", "size"),
    [
        ("split_keys", 1, 1, 64),
        ("split_keys", 1, 1500, 64),
        ("split_keys", 3, 700, 128),
        ("split_keys", 2, 300, 300),
        ("split_keys", 7, 131, 1100),
        ("products", 9, 9, 64),
        ("products", 70, 601, 20),
    ],
)
def test_attention(t, kernel, queries, keys, size):
    tensors = t(2, 4, queries, size), t(2, 2, keys, size), t(2, 2, keys, size)
    check(kernel, ops.attention, *tensors, causal=True)
    # The first parts of the keys are hidden whole.
    check(kernel, ops.attention, *tensors, np.arange(keys) >= keys * 3 // 4, 1.0)
    check(kernel, ops.attention, *tensors, t(2, 1, queries, keys))


def test_long_lines_of_ranks_and_counts(t):
    x = t(2, 5003)
    for count in (1, 40, 1500):
        check("rank", ops.top_k, x, count)
    sparse = generator.random((3, 30011)) < 0.1
    check("reduce", ops.count_nonzero, sparse)
    check("scan", ops.nonzero, sparse, int(sparse.sum()))


@pytest.mark.parametrize(
    ("kernel", "image", "weight", "options"),
    [
        ("cublaslt", (2, 24, 5, 6), (40, 24, 1, 1), {}),
        ("cudnn", (2, 24, 5, 6), (40, 24, 1, 1), {"strides": [2, 2]}),
        ("cudnn", (1, 8, 9, 9), (8, 8, 3, 3), {"pads": [0, 0, 1, 1]}),
        # Nothing promises that cuDNN has a method for groups in each type.
        ("cudnn direct", (1, 8, 9, 9), (8, 4, 3, 3), {"groups": 2, "pads": [0, 0, 1, 1]}),
        ("direct", (2, 24, 9, 9), (24, 1, 5, 5), {"groups": 24, "pads": [2] * 4}),
    ],
)
def test_convolution(t, kernel, image, weight, options):
    check(kernel, ops.conv, t(*image), t(*weight), t(weight[0]), activation="relu", **options)


LEAKY = {"activation": "leaky_relu", "activation_parameters": [0.125]}


@pytest.mark.parametrize(
    ("kernel", "window", "bias", "options"),
    [
        ("cudnn", 3, 40_000, {}),
        ("cudnn", 3, 40_000, {"pads": [0, 0, 1, 1]}),
        ("cudnn", 3, None, LEAKY),
        ("cublaslt", 1, 1000, LEAKY),
    ],
)
def test_float16_sums_do_not_overflow_where_the_result_fits(kernel, window, bias, options):
    def near(value, *shape):
        return (value * generator.uniform(0.98, 1.02, shape)).astype(np.float16)

    channels = 72 // window**2  # So that a whole window's sum is near -80,000.
    operands = [near(30, 1, channels, 5, 5), near(-37, 8, channels, window, window)]
    operands += [near(bias, 8)] if bias else []
    wide = [operand.astype(np.float64) for operand in operands]
    expected = ops.conv(*wide, **options, implementation_index=REFERENCE_INDEX)
    actual = ops.conv(*placed(operands), **options, fallback=False)
    assert ops.last_kernel() == f"{kernel}.cuda"
    np.testing.assert_allclose(actual.numpy().astype(np.float64), expected, 2**-10)


def test_infinities_and_nan_go_where_they_do_on_the_cpu(t):
    x = t(4, 40)
    x[0, 3], x[1, 5], x[2, 7] = np.nan, np.inf, -np.inf
    for operator in (ops.relu, ops.sigmoid, ops.tanh, ops.exp):
        check("elementwise", operator, x)
    check("softmax", ops.softmax, x)
    check("reduce", ops.reduce_max, x, [1])
    check("cublaslt", ops.linear, x, t(8, 40), t(8))


def test_bad_data_is_reported():
    table, zeros = placed([np.ones((5, 4), np.float32), np.zeros(3, np.int64)])
    for index in (5, -6, 2**62):
        with pytest.raises(infini.Error, match=f"index {index} in indices is out of range"):
            ops.gather(table, placed(np.array([0, index])))
    assert_fails(lambda: ops.div(zeros, zeros), "zero")
    assert_fails(lambda: ops.add(table, np.ones((5, 4), np.float32)), "nvidia:0", "cpu")
    assert ops.gather(table, zeros).numpy().shape == (3, 4)


def test_a_fallback_warns_unless_it_is_asked_for(recwarn):
    x = placed(np.eye(2))
    ops.matmul(x, x, fallback=True)
    ops.Matmul(x, x, fallback=True)(x, x)
    assert not recwarn
    for operator in (ops.matmul, ops.Matmul(x, x)):
        with pytest.warns(infini.FallbackWarning, match="matmul falls back from nvidia:0"):
            operator(x, x)
    assert_fails(lambda: ops.matmul(x, x, fallback=False), "fallback is off", "float64")


def test_tf32_only_on_request():
    a, b = generator.standard_normal((2, 128, 128), np.float32)
    errors = [
        np.abs(ops.matmul(*placed([a, b]), **options).numpy() - a.astype(np.float64) @ b).max()
        for options in ({}, {"tf32": True}, {})
    ]
    assert errors[0] == errors[2] < 1e-4
    assert errors[1] < 0.1  # The library may decline the offer.


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "uint64", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_a_device_array_goes_through_dlpack_and_pickle(dtype, shape):
    array = np.asarray(generator.integers(0, 3, shape), dtype, order="F")
    source, target = placed(array), DeviceArray.empty(shape, dtype, "cuda")
    assert source.__dlpack_device__() == (2, 0)
    ops.copy(OnlyDlpack(source), OnlyDlpack(target), fallback=False)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(target)).numpy(), array, strict=True)


def test_what_a_device_array_refuses():
    assert_fails(lambda: DeviceArray(["text"], "cuda"), "real numbers")
    assert_fails(lambda: DeviceArray([1], "cuda:99"), "does not exist")
    assert_fails(lambda: DeviceArray.empty([-1], "int8", "cuda"), "negative")
    assert_fails(lambda: DeviceArray.empty([2**45], "int8", "cuda"), "cudaMalloc")
    assert_fails(
        lambda: DeviceArray.empty(np.full(3, 2**16, np.int32), "int8", "cuda"), "cudaMalloc"
    )
    assert_fails(lambda: DeviceArray.empty([2.5], "int8", "cuda"), "whole numbers")
    assert not placed(np.array(False))
    with pytest.raises(BufferError):
        placed(np.zeros(1, ml_dtypes.float8_e5m2)).__dlpack__()


def test_infiniop_gemm_on_an_nvidia_handle():
    folder = Path(infini._core.__file__).parent / "lib"
    runtime, library = (ctypes.CDLL(str(folder / f"libinfini{name}.so")) for name in ("rt", "op"))
    nvidia, float32 = 1, 13
    handle, gemm, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()

    def describe(tensor):
        described = ctypes.c_void_p()
        shape, strides = (
            (ctypes.c_size_t * 3)(*tensor.shape),
            (ctypes.c_ssize_t * 3)(*tensor.stride()),
        )
        create = library.infiniopCreateTensorDescriptor
        assert create(ctypes.byref(described), ctypes.c_size_t(3), shape, strides, float32) == 0
        return described

    c, a, b = (generator.random(s, np.float32) for s in [(2, 9, 70), (2, 9, 30), (2, 30, 70)])
    tensors = placed([c, a, b])
    assert runtime.infinirtSetDevice(nvidia, 0) == 0
    assert library.infiniopCreateHandle(ctypes.byref(handle)) == 0
    assert (
        library.infiniopCreateGemmDescriptor(handle, ctypes.byref(gemm), *map(describe, tensors))
        == 0
    )
    assert library.infiniopGetGemmWorkspaceSize(gemm, ctypes.byref(size)) == 0
    workspace = DeviceArray.empty([size.value], "uint8", "cuda")
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (workspace, *tensors)]
    scalars = ctypes.c_float(0.5), ctypes.c_float(2)
    assert library.infiniopGemm(gemm, pointers[0], size, *pointers[1:], *scalars, None) == 0
    assert ops.last_kernel() == "cublaslt.cuda"
    np.testing.assert_allclose(tensors[0].numpy(), 0.5 * a @ b + 2 * c, 1e-5)
    assert library.infiniopDestroyGemmDescriptor(gemm) == 0


def test_the_conformance_run_finds_the_kernels_that_the_records_name():
    results = infini.check_device("cuda")
    assert [result for result in results if result.outcome != "passed"] == []
    falling_back = {name for name, record in RECORDS.items() if record.cuda is NO_KERNEL}
    assert {result.name for result in results if "cpu:" in result.detail} == falling_back


SERVING = [
    "causal_conv1d",
    "embedding",
    "flash_attn_varlen_func",
    "flash_attn_with_kvcache",
    "fused_moe",
    "gated_delta_rule",
    "kv_caching",
    "moe_align_block_size",
    "paged_attention_prefill",
    "paged_caching",
    "random_sample",
    "top_k_top_p_sampler",
]


@pytest.mark.parametrize("name", SERVING)
def test_bad_indices_are_named_and_nothing_is_written(name):
    record = RECORDS[name]
    for call, pattern in record.bad(Random(record.dtypes[0])):
        there = call.map(placed)
        with pytest.raises(infini.Error, match=pattern):
            getattr(ops, name)(*there.arguments, **there.named, fallback=False)
        for position in record.updates:
            if call.arguments[position] is not None:
                np.testing.assert_array_equal(
                    there.arguments[position].numpy(), call.arguments[position]
                )


@pytest.mark.parametrize(
    ("heads", "size", "value_size"), [(2, 64, 64), (11, 576, 512), (3, 5, 130)]
)
def test_paged_attention_in_several_splits_and_tiles(t, heads, size, value_size):
    caches = t(90, 1, 8, size), t(90, 1, 8, value_size)
    for cache in caches:
        cache[80:] = np.nan
    tables = np.stack([generator.permutation(80) for _ in range(2)])
    check("paged", ops.paged_attention, t(2, heads, size), *caches, tables, np.array([600, 3]))


@pytest.mark.parametrize("order", ["top_k_first", "joint"])
def test_draws_are_those_of_the_cpu(order):
    logits = generator.standard_normal((8, 9500), np.float32).round(1) * 3
    k, p = np.array([0, 40, 3, 900] * 2), np.float32([1] * 4 + [0.7] * 4)
    check("sample", ops.top_k_top_p_sampling_from_logits, logits, k, p, None, order, seed=1)
