"""Quantised models stay in int8, with the results of the nodes as they are written."""

import graphs
import infini
import numpy as np
import pytest
from graphs import INT8_GEMMS, Fed, check, computing_ops, reference_results

BYTES = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def integers(g, dtype, *shape):
    limits = np.iinfo(dtype)
    return g.rng.integers(limits.min, limits.max + 1, shape, dtype)


def families(model, *ops):
    return [step.kernel.split(".")[0] for step in model.steps() if step.op in ops]


def coded_input(g, name, dtype, shape, scale=0.25, zero=9):
    return g.DequantizeLinear(g.input(name, shape, dtype), scale, dtype(zero))


@BYTES
@pytest.mark.parametrize(
    ("pick", "steps"),
    [
        (lambda g, x: g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), ["max_pool"]),
        (lambda g, x: g.Concat(x, x, axis=1), ["concat"]),
        (lambda g, x: g.Flatten(g.MaxPool(x, kernel_shape=[2, 2])), ["max_pool"]),
    ],
)
def test_picking_elements_needs_no_floats(g, dtype, pick, steps):
    x = coded_input(g, "x", dtype, [2, 20, 6, 7])
    y = g.QuantizeLinear(pick(g, x), 0.25, dtype(9))
    model = check(g.model(y), {"x": integers(g, dtype, 2, 20, 6, 7)})
    assert computing_ops(model) == steps


@BYTES
def test_only_the_part_of_a_concat_with_another_scale_is_converted(g, dtype):
    a = coded_input(g, "a", dtype, [3, 40])
    b = coded_input(g, "b", np.uint8, [3, 9], scale=0.1, zero=200)
    y = g.QuantizeLinear(g.Concat(a, b, axis=1), 0.25, dtype(9))
    inputs = {"a": integers(g, dtype, 3, 40), "b": integers(g, np.uint8, 3, 9)}
    assert computing_ops(check(g.model(y), inputs)) == ["dequantize", "quantize", "concat"]


@BYTES
@pytest.mark.parametrize(
    ("weight_shape", "groups", "kernels"),
    [
        ((24, 1, 3, 3), 24, ["int8_depthwise"]),
        ((24, 1, 5), 24, ["int8_depthwise"]),
        ((32, 6, 3, 3), 4, INT8_GEMMS),
        ((48, 1, 3, 3), 24, []),
    ],
)
def test_convolutions_in_groups(g, dtype, weight_shape, groups, kernels):
    shape = [2, 24, 9, 10][: len(weight_shape)]
    filters = weight_shape[0]
    scales = 2.0 ** -g.rng.integers(5, 8, filters).astype(np.float32)
    weight = g.DequantizeLinear(integers(g, np.int8, *weight_shape), scales, axis=0)
    x = coded_input(g, "x", dtype, shape)
    y = g.Conv(x, weight, group=groups, pads=[1, 1] * (len(shape) - 2))
    y = g.QuantizeLinear(y, 2.0, dtype(30))
    model = check(g.model(y), {"x": integers(g, dtype, *shape)}, baseline=reference_results)
    if kernels:
        assert computing_ops(model) == ["quantized_conv"]
        assert families(model, "quantized_conv")[0] in kernels
    else:
        assert "conv" in computing_ops(model)


@BYTES
@pytest.mark.parametrize("b_shape", [(70, 33), (2, 3, 70, 33), (3, 70, 33), (2, 1, 70, 33)])
@pytest.mark.parametrize("is_fed", [False, True])
def test_any_second_factor_of_matmul_integer_is_exact_in_int8(g, dtype, b_shape, is_fed):
    inputs = {"a": integers(g, np.uint8, 2, 3, 11, 70)}
    b = integers(g, dtype, *b_shape)
    expected = (inputs["a"].astype(np.int32) - 200) @ (b.astype(np.int32) - 100)
    if is_fed:
        inputs["b"] = b
        b = g.input("b", [*b_shape[:-2], "k", 33], dtype)
    y = g.MatMulInteger(g.input("a", [2, 3, "m", "k"], np.uint8), b, np.uint8(200), dtype(100))
    model = check(g.model(y), inputs, baseline=lambda *_: [expected])
    assert families(model, "matmul")[0] in INT8_GEMMS


@BYTES
@pytest.mark.parametrize("groups", [1, 2, 16])
def test_conv_integer_with_zero_points_for_its_weight(dtype, groups):
    g = graphs.Graph()
    x = Fed(integers(g, np.uint8, 2, 16, 7, 7))
    weight, zero = integers(g, dtype, 16, 16 // groups, 3, 3), dtype(101)
    attributes = {"group": groups, "pads": [1, 0, 1, 1], "baseline": reference_results}
    model = graphs.check_node("ConvInteger", x, weight, np.uint8(77), zero, **attributes)
    assert families(model, "quantized_conv")[0] in [*INT8_GEMMS, "int8_depthwise"]


@BYTES
def test_a_product_of_two_quantised_activations(g, dtype):
    a = coded_input(g, "a", np.uint8, [2, 3, "n", 16], zero=130)
    b = coded_input(g, "b", dtype, [2, 3, 16, "n"], scale=0.125)
    y = g.QuantizeLinear(g.MatMul(a, b), 64.0, dtype(5))
    inputs = {"a": integers(g, np.uint8, 2, 3, 21, 16), "b": integers(g, dtype, 2, 3, 16, 21)}
    model = check(g.model(y), inputs, baseline=reference_results)
    assert "dequantize" not in computing_ops(model)
    assert families(model, "matmul")[0] in INT8_GEMMS


def test_a_sum_that_could_overflow_int32_stays_in_floats(g):
    depth = 34000
    a = coded_input(g, "a", np.uint8, [1, depth], scale=1.0, zero=0)
    b = coded_input(g, "b", np.uint8, [depth, 2], scale=1.0, zero=0)
    y = g.MatMul(a, b)
    inputs = {"a": np.full((1, depth), 255, np.uint8), "b": np.full((depth, 2), 255, np.uint8)}
    np.testing.assert_allclose(infini.load(g.model(y)).run(inputs)[y], 255 * 255 * depth, rtol=1e-3)
