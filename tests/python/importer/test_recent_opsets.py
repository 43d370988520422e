"""What opsets 28 and 29 add or change, beyond ONNX's own tests of it."""

import functools
import itertools
from fractions import Fraction

import graphs
import infini
import ml_dtypes
import numpy as np
import pytest
from graphs import Fed, Graph, assert_close, assert_fails, reference_results

check_node = functools.partial(graphs.check_node, opset=29, baseline=reference_results)
HALVES = [np.float16, ml_dtypes.bfloat16]


def run(op_type, *arrays, **attributes):
    """The result, and the family of each operator's kernel."""
    g = Graph(29)
    inputs = {f"x{index}": np.asarray(array) for index, array in enumerate(arrays)}
    names = [g.input(name, [None] * v.ndim, v.dtype) for name, v in inputs.items()]
    y = getattr(g, op_type)(*names, **attributes)
    model = infini.load(g.model(y), threads=2)
    kernels = {step.op: step.kernel.split(".")[0] for step in model.steps(inputs)}
    return model.run(inputs)[y], kernels


def assert_same(actual, expected, rtol=0.0):
    """Element by element, with the signs of zeros."""
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(actual, expected, rtol=rtol)
    is_zero = expected == 0
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))


@pytest.mark.parametrize("op_type", ["Log1p", "Expm1"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, *HALVES])
def test_log1p_and_expm1_are_precise_at_every_magnitude(g, op_type, dtype):
    patterns = g.rng.integers(0, 2**32, 200_000, np.uint32).view(np.float32)
    corners = [0.0, -0.0, -1, -1 + 2**-24, -1 - 2**-23, 1e-45, 3.4e38, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        x = np.concatenate([patterns, g.random(200_000), corners]).astype(dtype)
        expected = getattr(np, op_type.lower())(x.astype(np.float64)).astype(dtype)
    actual, kernels = run(op_type, x)
    # Three roundings in float32, which move a half type by one at most.
    assert_same(actual, expected, float(ml_dtypes.finfo(dtype).eps) * (1 if dtype in HALVES else 3))
    assert set(kernels.values()) == {"vector"}


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (1e4, 3), (-1e4, 3), (0, 1e30)])
def test_log_cum_sum_exp_far_from_zero(g, axis, centre, spread):
    x = g.random(5, 700) * np.float32(spread) + np.float32(centre)
    expected = np.logaddexp.accumulate(x.astype(np.longdouble), axis).astype(np.float32)
    assert_same(run("LogCumSumExp", x, axis=axis)[0], expected, rtol=2e-7)


def test_log_cum_sum_exp_of_infinities():
    inf, nan = np.inf, np.nan
    x = np.float32([[-inf, -inf, 2, -inf], [1, inf, inf, -inf], [inf, nan, inf, 1]])
    expected = np.float32([[-inf, -inf, 2, 2], [1, inf, inf, inf], [inf, nan, nan, nan]])
    assert_same(run("LogCumSumExp", x, axis=1)[0], expected)


@pytest.mark.parametrize(
    ("op_type", "options", "op"),
    [
        ("SwiGLU", {}, "swiglu"),
        ("SwiGLU", {"alpha": 1.7}, "fused_elementwise"),
        ("GeGLU", {}, "fused_elementwise"),
        ("GeGLU", {"approximate": "tanh"}, "fused_elementwise"),
    ],
)
def test_gated_units(g, op_type, options, op):
    gate, value = g.random(2, 3, 50) * 4
    check_node(op_type, Fed(gate), Fed(value), **options)
    assert run(op_type, gate, value, **options)[1][op] == "vector"
    assert_fails(lambda: run(op_type, gate, value[:1], **options), "B must have shape")


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_shifts_of_signed_integers(dtype):
    limits = np.iinfo(dtype)
    xs = [0, 1, -1, 37, -38, limits.min, limits.max]
    pairs = list(itertools.product(xs, [0, 1, 5, limits.bits - 1, limits.bits, 64, -1, limits.min]))
    shifts = [(x, n if 0 <= n < limits.bits else limits.bits) for x, n in pairs]
    left = [((x << n) - limits.min) % 2**limits.bits + limits.min for x, n in shifts]
    for direction, expected in [("LEFT", left), ("RIGHT", [x >> n for x, n in shifts])]:
        inputs = map(Fed, np.array(pairs, dtype).T)
        check_node(
            "BitShift", *inputs, direction=direction, baseline=lambda *_, e=expected: [dtype(e)]
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_a_floored_remainder_has_the_sign_of_its_divisor(dtype):
    values = [0.0, -0.0, 3, -3, 1.5, -7.25, np.inf, -np.inf, np.nan]
    a, b = np.array(list(itertools.product(values, values)), dtype).T
    with np.errstate(all="ignore"):
        assert_same(run("Mod", a, b)[0], np.mod(a, b))


@pytest.mark.parametrize("shape", [(4,), (4, 4), (2, 4, 4), (2, 0, 4, 4)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_of_any_rank(g, shape, transposed):
    a, b, c = g.random(*shape), g.random(5, 4), g.random(5)
    expected = 0.5 * (a.swapaxes(-1, -2) if transposed and a.ndim > 1 else a) @ b.T + 2 * c
    options = {"transA": transposed, "transB": 1, "alpha": 0.5, "beta": 2.0}
    check_node("Gemm", Fed(a), b, c, **options, baseline=lambda *_: [expected])


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float16, np.float64])
@pytest.mark.parametrize("op_type", ["ScatterElements", "ScatterND"])
def test_scattered_means_do_not_overflow(g, op_type, dtype):
    is_float = np.dtype(dtype).kind == "f"
    limits = np.finfo(dtype) if is_float else np.iinfo(dtype)
    values = np.array([limits.max, limits.max, limits.max, limits.min, 0, 7], dtype)
    data, updates = g.rng.choice(values, 30), g.rng.choice(values, 60)
    indices = g.rng.integers(-30, 30, 60, np.int32)
    expected = []
    for place, own in enumerate(data.tolist()):
        group = [own, *updates[indices % 30 == place].tolist()]
        mean = sum(map(Fraction, group)) / len(group)
        expected.append(float(mean) if is_float else mean // 1)
    listed = indices[:, None] if op_type == "ScatterND" else indices
    inputs = Fed(data), Fed(listed), Fed(updates)
    check_node(op_type, *inputs, reduction="mean", baseline=lambda *_: [np.array(expected, dtype)])


@pytest.mark.parametrize("dilation", [1, 3])
@pytest.mark.parametrize("window", [1, 4])
def test_a_causal_convolution_in_chunks_of_any_length(dilation, window):
    g = Graph(29)
    x, weight, history = g.random(2, 3, 20), g.random(3, 1, window), (window - 1) * dilation
    inputs = g.input("x", [2, 3, "length"]), weight, "", g.input("past", [2, 3, history])
    y, present = g.CausalConvWithState(*inputs, dilation=dilation, outputs=2)
    state = infini.load(g.model(y, present)).state({present: "past"})
    chunks = [state.run({"x": x[..., :0], "past": np.zeros((2, 3, history), "f")})[y]]
    chunks += [state.run({"x": part})[y] for part in np.split(x, [1, 3, 3, 15], axis=2)]
    padded = np.pad(x, [(0, 0), (0, 0), (history, 0)])
    taps = [weight[..., tap] * padded[..., tap * dilation :][..., :20] for tap in range(window)]
    assert_close(np.concatenate(chunks, axis=2), sum(taps))
    assert_close(state.read("past"), padded[..., 20:], 0)


def test_mean_variance_normalization_over_no_axes_takes_all():
    g = Graph(29)
    x, y = g.random(2, 3, 4), g.MeanVarianceNormalization(g.input("x", ["n", 3, 4]), epsilon=0.5)
    g.nodes[-1].attribute.add(name="axes", type="INTS")
    graphs.check(g.model(y), {"x": x}, baseline=lambda *_: [(x - x.mean()) / (x.std() + 0.5)])


@pytest.mark.parametrize("opset", [17, 28, 29])
def test_the_hamming_window_of_each_opset(opset):
    alpha = 0.54 if opset >= 29 else 25 / 46
    expected = np.float32(alpha - (1 - alpha) * np.cos(2 * np.pi * np.arange(9) / 9))
    check_node("HammingWindow", Fed(np.array(9)), opset=opset, baseline=lambda *_: [expected])


@pytest.mark.parametrize("length", [0, 5])
@pytest.mark.parametrize("rule", ["linear", "gated_delta"])
def test_linear_attention_with_more_value_heads(g, length, rule):
    inputs = [Fed(g.random(2, length, width) / 2) for width in (2 * 4, 2 * 4, 6 * 3)]
    inputs.append(Fed(g.random(2, 6, 4, 3)))
    if rule == "gated_delta":
        inputs += [Fed(-np.abs(g.random(2, length, 6))), Fed(g.random(2, length, 1))]
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 6}
    check_node("LinearAttention", *inputs, **heads, update_rule=rule, outputs=3)


@pytest.mark.parametrize("tokens", [0, 1, 7, 500])
@pytest.mark.parametrize("is_weight", [True, False])
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 1e-3), (np.float64, 1e-13)]
)
def test_grouped_matmul(g, tokens, is_weight, transposed, dtype, tolerance):
    x, weights, bias = (g.random(*s).astype(dtype) for s in [(tokens, 37), (5, 37, 70), (5, 70)])
    # One group gets more rows than a product takes at once, and one none.
    groups = g.rng.choice(5, (tokens, 2), p=[0.7, 0.2, 0, 0.09, 0.01])
    expected = np.einsum("tk,tckn->tcn", np.float64(x), weights[groups]) + bias[groups]
    stored = np.ascontiguousarray(weights.swapaxes(1, 2)) if transposed else weights
    inputs = Fed(x), stored if is_weight else Fed(stored), Fed(groups), bias
    options = {"tolerance": tolerance, "baseline": lambda *_: [expected.astype(dtype)]}
    model = check_node("GroupedMatMul", *inputs, transB=transposed, **options)
    (kernel,) = (step.kernel for step in model.steps() if step.op == "grouped_matmul")
    assert kernel.startswith("reference" if dtype == np.float64 else "gemm")


@pytest.mark.parametrize("dtype", HALVES)
def test_16_bit_experts_are_not_widened(dtype):
    g = Graph(29)
    x, weights = g.input("x", [2, 8], dtype), g.input("weights", [3, 8, 5], dtype)
    model = infini.load(g.model(g.GroupedMatMul(g.Relu(x), weights, np.array([[0], [2]]))))
    inputs = {x: g.random(2, 8).astype(dtype), weights: g.random(3, 8, 5).astype(dtype)}
    results = [step.result for step in model.steps(inputs) if step.kernel.startswith("vector")]
    assert results == ["float32[2, 8]", f"{np.dtype(dtype)}[2, 1, 5]"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_grouped_matmul_refuses_what_does_not_fit(dtype):
    x, weights = np.ones((2, 3), dtype), np.ones((4, 3, 5), dtype)
    for groups, text in [([[0], [4]], "holds 4"), ([[-1], [0]], "holds -1"), ([[0]], "must be")]:
        assert_fails(functools.partial(run, "GroupedMatMul", x, weights, groups), text)
    assert_fails(lambda: run("GroupedMatMul", x, weights, [[0], [0]], transB=1), "weights")
    no_depth, _ = run("GroupedMatMul", x[:, :0], weights[:, :0], [[0], [1]], weights[:, 0])
    assert_same(no_depth, np.ones((2, 1, 5), dtype))
