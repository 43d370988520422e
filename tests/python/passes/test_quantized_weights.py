"""Weights that a file stores quantised reach their kernels so, with their own scales."""

import infini
import numpy as np
import onnx
import pytest
from graphs import INT8_GEMMS, Graph, assert_close, check, computing_ops, reference_results
from ml_dtypes import iinfo, int2, int4, uint2, uint4

K, N = 200, 131
TYPES = pytest.mark.parametrize("dtype", [np.int8, np.uint8, int4, uint4, int2, uint2])


@pytest.fixture
def g():
    return Graph(25)


def integers(g, dtype, *shape):
    limits = iinfo(dtype)
    return g.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def dequantized(g, dtype, shape, parameters=(), has_zero=True, **attributes):
    scale = g.rng.uniform(0.01, 0.1, parameters).astype(np.float32)
    zero = [integers(g, dtype, *parameters)] if has_zero else []
    return g.DequantizeLinear(integers(g, dtype, *shape), scale, *zero, **attributes)


def kernels(model, op="matmul", inputs=None):
    return [step.kernel.split(".")[0] for step in model.steps(inputs) if step.op == op]


def check_rows(g, y):
    runs = [{"x": g.random(rows, K)} for rows in (1, 9)]
    return check(g.model(y), *runs, baseline=reference_results)


def panels(dtype):
    return f"int{iinfo(dtype).bits}_panels"


@TYPES
@pytest.mark.parametrize("has_zero", [False, True])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("granularity", ["tensor", "column", "block"])
def test_weight_only_quantisation(g, dtype, has_zero, is_transposed, granularity):
    order = -1 if is_transposed else 1
    parameters, attributes = {
        "tensor": ((), {}),
        "column": ((N,), {"axis": 0 if is_transposed else 1}),
        "block": ((7, N)[::order], {"axis": 1 if is_transposed else 0, "block_size": 32}),
    }[granularity]
    weight = dequantized(g, dtype, (K, N)[::order], parameters, has_zero, **attributes)
    y = g.Gemm(g.input("x", ["n", K]), weight, g.random(N), transB=int(is_transposed))
    model = check_rows(g, g.Relu(y))
    assert computing_ops(model) == ["matmul"]
    assert kernels(model) == [panels(dtype)]


@pytest.mark.parametrize(
    ("dtype", "parameters", "attributes"),
    [
        (np.int8, (K,), {"axis": 0}),
        (np.int8, (K, 5), {"axis": 1, "block_size": 32}),
        (int4, (17, N), {"axis": 0, "block_size": 12}),
        (int2, (9, N), {"axis": 0, "block_size": 24}),
    ],
)
def test_a_form_that_no_kernel_reads_is_decoded_once(g, dtype, parameters, attributes):
    weight = dequantized(g, dtype, (K, N), parameters, **attributes)
    model = check_rows(g, g.MatMul(g.input("x", ["n", K]), weight))
    assert computing_ops(model) == ["matmul"]
    assert kernels(model) == ["gemm"]


@pytest.mark.parametrize("scale", [0, np.inf, np.nan, 1e-44, -0.5, 1e30])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_unusual_scales_give_what_the_written_nodes_do(g, scale):
    scales = np.full(N, 0.02, np.float32)
    scales[5] = scale
    weight = g.DequantizeLinear(integers(g, np.int8, K, N), scales)
    check_rows(g, g.MatMul(g.input("x", ["n", K]), weight))


@TYPES
def test_a_pruned_channel_leaves_a_weight_quantised(g, dtype):
    scales = np.where(np.arange(N) == 5, 0, 0.02).astype(np.float32)
    weight = g.DequantizeLinear(integers(g, dtype, K, N), scales)
    assert kernels(check_rows(g, g.MatMul(g.input("x", ["n", K]), weight))) == [panels(dtype)]


@TYPES
@pytest.mark.parametrize("fill", [1e4, -1e9, 1e30])
@pytest.mark.parametrize("filled", [1, K // 2])
def test_a_fill_value_that_meets_only_zero_weights_leaves_no_trace(g, dtype, fill, filled):
    values, zeros = integers(g, dtype, K, N), integers(g, dtype, N)
    values[:filled] = zeros
    weight = g.DequantizeLinear(values, np.full(N, 0.02, np.float32), zeros)
    proto = g.model(g.MatMul(g.input("x", ["n", K]), weight))
    x = g.random(9, K)
    x[:, :filled] = fill
    model = check(proto, {"x": x[:1]}, {"x": x}, baseline=reference_results)
    assert kernels(model) == [panels(dtype)]


@pytest.mark.parametrize("shape", [(8, N), (6, N), (7, 1), (7,)])
@pytest.mark.parametrize("op", ["QuantizeLinear", "DequantizeLinear"])
def test_blocks_need_exactly_one_scale_each(g, op, shape):
    x = g.input("x", [K, N]) if op == "QuantizeLinear" else integers(g, np.int8, K, N)
    y = getattr(g, op)(x, np.ones(shape, np.float32), axis=0, block_size=32)
    with pytest.raises(infini.ModelError, match="a scale or zero point"):
        infini.load(g.model(y))


QUANTISED_ALREADY = {
    "scales along K": lambda g: dequantized(g, np.int8, (K, N), (K,), axis=0),
    "scales by column": lambda g: dequantized(g, np.int8, (K, N), (N,)),
    "int16": lambda g: dequantized(g, np.int16, (K, N)),
    "flat": lambda g: g.Reshape(dequantized(g, np.int8, (K * N,)), [K, N]),
    "written out": lambda g: g.Mul(g.Cast(integers(g, np.int8, K, N), to=1), g.random(N)),
    "in parts": lambda g: g.Concat(
        *(dequantized(g, np.uint8, (K // 2, N)) for _ in range(2)), axis=0
    ),
}


@pytest.mark.parametrize("form", QUANTISED_ALREADY)
@pytest.mark.parametrize("weights", ["int8", "int4"])
@pytest.mark.parametrize("optimize", [False, True])
def test_no_weight_is_quantised_twice(g, form, weights, optimize):
    proto = g.model(g.MatMul(g.input("x", ["n", K]), QUANTISED_ALREADY[form](g)))
    inputs = {"x": g.random(3, K)}
    (actual,) = infini.load(proto, weights=weights, optimize=optimize).run(inputs).values()
    assert_close(actual, reference_results(proto, inputs)[0])


@pytest.mark.parametrize("weights", [None, "int8", "int4"])
@pytest.mark.parametrize("zero", [0, 100, 128])
def test_integer_matmul_is_exact_under_any_weights_option(g, weights, zero):
    x, values = integers(g, np.uint8, 3, 600), integers(g, np.uint8, 600, N)
    y = g.MatMulInteger(g.input("x", x.shape, np.uint8), values, np.uint8(3), np.uint8(zero))
    (actual,) = infini.load(g.model(y), weights=weights).run({"x": x}).values()
    np.testing.assert_array_equal(actual, (x.astype(int) - 3) @ (values.astype(int) - zero))


@TYPES
def test_a_tied_table_is_looked_up_and_multiplied_as_it_is(g, dtype):
    table = dequantized(g, dtype, (N, K), (N,), axis=0)
    rows = g.Gather(table, g.input("ids", ["n"], np.int64))
    proto = g.model(rows, g.MatMul(rows, g.Transpose(table)))
    model = check(proto, {"ids": np.array([3, -1, 0])}, baseline=reference_results)
    assert kernels(model, "get_rows") == kernels(model) == [panels(dtype)]


def test_a_weight_with_another_use_serves_both(g):
    weight = dequantized(g, np.int8, (K, N), (N,))
    x = g.input("x", ["n", K])
    model = check_rows(g, g.Add(g.MatMul(x, weight), g.ReduceSum(weight, [0], keepdims=0)))
    assert kernels(model) == ["int8_panels"]


def test_a_weight_that_a_branch_captures_is_still_a_constant(g):
    weight, x = dequantized(g, np.int8, (K, N), (N,)), g.input("x", ["n", K])
    then, otherwise = g.inner("then."), g.inner("else.")
    y = g.If(
        g.input("flag", [], bool),
        then_branch=then.graph(then.MatMul(x, then.Neg(weight))),
        else_branch=otherwise.graph(otherwise.MatMul(x, weight)),
    )
    runs = [{"x": g.random(2, K), "flag": np.array(flag)} for flag in (False, True)]
    model = check(g.model(y), *runs, baseline=reference_results)
    assert kernels(model, "neg", runs[1]) == kernels(model, "dequantize", runs[1]) == []


def quantized_input(g, shape):
    inputs = {"x": integers(g, np.uint8, *shape)}
    return g.DequantizeLinear(g.input("x", shape, np.uint8), 0.03, np.uint8(9)), inputs


@pytest.mark.parametrize(
    ("dtype", "limits", "zero"),
    [
        (np.int8, (-128, 128), 0),
        (np.uint8, (0, 256), 128),
        (np.uint8, (0, 131), 3),
        (np.uint8, (0, 132), 3),
        (np.int8, (-123, 128), 5),
        (np.int8, (-124, 128), 5),
        (uint4, (0, 16), 15),
    ],
)
def test_qdq_runs_in_int8_whether_or_not_the_centred_weight_fits(g, dtype, limits, zero):
    x, inputs = quantized_input(g, (5, K))
    values = g.rng.integers(*limits, (K, N)).astype(dtype)
    scales = g.rng.uniform(0.01, 0.1, N).astype(np.float32)
    weight = g.DequantizeLinear(values, scales, np.full(N, zero).astype(dtype))
    model = check(g.model(g.MatMul(x, weight)), inputs, baseline=reference_results)
    assert kernels(model)[0] in INT8_GEMMS


def test_batch_normalisation_joins_an_int8_convolution(g):
    x, inputs = quantized_input(g, (2, 8, 6, 6))
    weight = dequantized(g, np.int8, (16, 8, 3, 3), (16,), has_zero=False, axis=0)
    statistics = [g.random(16), g.random(16), g.random(16), np.abs(g.random(16)) + 0.5]
    y = g.Relu(g.BatchNormalization(g.Conv(x, weight, g.random(16)), *statistics))
    model = check(g.model(y), inputs, baseline=reference_results)
    assert computing_ops(model) == ["quantized_conv"]


def test_a_float_convolution_with_quantised_weights_is_still_fused(g):
    weight = dequantized(g, np.int8, (16, 8, 3, 3), (16,), axis=0)
    y = g.Conv(g.input("x", [1, 8, 6, 6]), weight)
    y = g.Add(g.Mul(y, g.random(16, 1, 1)), dequantized(g, np.int8, (1, 16, 1, 1)))
    model = check(g.model(y), {"x": g.random(1, 8, 6, 6)}, baseline=reference_results)
    assert computing_ops(model) == ["conv"]


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.int8, int4, int2])
def test_views_of_a_tensor_that_stays_in_its_file(g, tmp_path, dtype, is_external):
    """Each view reads its own part, which need not start on a byte."""
    values = g.random(701, 403) if dtype is np.float32 else integers(g, dtype, 701, 403)
    stored, wide = g.constant(values), values.astype(np.float32)
    cuts = [(3, 9, 1), (699, 1, -3), (1, 701, 1), *((row, row + 600, 7) for row in range(20))]
    views = [g.Slice(stored, [begin], [end], [0], [step]) for begin, end, step in cuts]
    zero = g.input("zero", [])
    proto = g.model(*(g.Add(g.Cast(g.Transpose(view), to=1), zero) for view in views))
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=is_external)
    model = infini.load(tmp_path / "model.onnx")
    for path in tmp_path.iterdir():
        path.write_bytes(b"")
    for actual, cut in zip(model.run({"zero": 0}).values(), cuts, strict=True):
        assert_close(actual, wide[slice(*cut)].T, 0)
