"""On the CPU, float16 and bfloat16 files keep float32 between their nodes."""

from collections import Counter

import decoders
import infini
import numpy as np
import onnx
import pytest
from graphs import (
    assert_close,
    assert_fails,
    baseline_results,
    check,
    computing_ops,
    reference_results,
)
from ml_dtypes import bfloat16, finfo
from onnx import TensorProto, helper, numpy_helper

HALVES = pytest.mark.parametrize("half", [np.float16, bfloat16])
BOTH_WAYS = pytest.mark.parametrize("optimize", [True, False])


def retyped(proto, old, new):
    """The same model, with every tensor of one float type in another."""
    result = onnx.ModelProto()
    result.CopyFrom(proto)
    old_code, new_code = (helper.np_dtype_to_tensor_dtype(np.dtype(t)) for t in (old, new))
    graph = result.graph
    for tensor in graph.initializer:
        if tensor.data_type == old_code:
            values = numpy_helper.to_array(tensor).astype(new)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type == old_code:
            value.type.tensor_type.elem_type = new_code
    for node in graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == old_code:
            node.attribute[0].i = new_code
    return result


def converted(inputs, old, new):
    return {name: x.astype(new) if x.dtype == old else x for name, x in inputs.items()}


def check_as_half(proto, inputs, half, optimize=True, steps=1):
    """Makes a half file of it, which must be within so many roundings of its float32 result."""
    proto, inputs = retyped(proto, np.float32, half), converted(inputs, np.float32, half)
    expected = baseline_results(
        retyped(proto, half, np.float32), converted(inputs, half, np.float32)
    )
    model = infini.load(proto, threads=2, optimize=optimize)
    for actual, wanted in zip(model.run(inputs).values(), expected, strict=True):
        assert actual.dtype == half
        assert_close(actual.astype(np.float32), wanted, steps * float(finfo(half).eps) / 2)
    return model.steps(inputs)


def working(steps):
    return [step.op for step in steps if step.kernel not in ("view", "shape", "in place")]


BETWEEN = {
    "nothing": lambda g, x: x,
    "views": lambda g, x: g.Transpose(g.Reshape(g.Transpose(x), [768, -1])),
    "a cast to its own type": lambda g, x: g.Cast(x, to=TensorProto.FLOAT),
    "a look-up": lambda g, x: g.Gather(x, np.arange(0, 768, 2), axis=1),
    "a concat after an input": lambda g, x: g.Concat("x", x, axis=1),
    "a concat after a constant": lambda g, x: g.Concat(np.ones((2, 1), np.float32), x, axis=1),
    "a selection": lambda g, x: g.Where(g.Less(x, 1.0), 0.0, x),
}


@HALVES
@BOTH_WAYS
@pytest.mark.parametrize("between", BETWEEN)
def test_squares_beyond_the_type_are_normalised(g, half, optimize, between):
    x = g.input("x", ["n", 768])
    squares = BETWEEN[between](g, g.Mul(x, x))
    y = g.Div(x, g.Sqrt(g.ReduceSum(squares, [-1])))
    check_as_half(g.model(y), {"x": g.random(2, 768) * 300}, half, optimize)


@HALVES
def test_constants_fold_in_float32(g, half):
    weight = g.constant(g.random(200, 300) * 300)
    unit = g.Div(weight, g.Sqrt(g.ReduceSum(g.Mul(weight, weight), [0])))
    y = g.MatMul(g.input("x", [3, 200]), unit)
    check_as_half(g.model(y), {"x": g.random(3, 200)}, half, steps=3)


@HALVES
@BOTH_WAYS
def test_an_output_is_rounded_but_its_readers_are_not(g, half, optimize):
    x = g.input("x", [50])
    larger = g.Add(x, 2048.0)
    check_as_half(g.model(larger, g.Sub(larger, 2048.0)), {"x": g.random(50)}, half, optimize)


@HALVES
@BOTH_WAYS
@pytest.mark.parametrize("then", ["cast", "arithmetic"])
def test_a_written_cast_rounds(g, half, optimize, then):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(half))
    rounded = g.Cast(g.Mul(g.input("x", [99]), 3.0), to=code)
    y = g.Cast(rounded if then == "cast" else g.Neg(rounded), to=TensorProto.FLOAT)
    x = g.random(99)
    expected = (x * np.float32(3)).astype(half).astype(np.float32)
    actual = infini.load(g.model(y), optimize=optimize).run({"x": x})[y]
    np.testing.assert_array_equal(actual, expected if then == "cast" else -expected)


@HALVES
@BOTH_WAYS
@pytest.mark.parametrize("form", ["input", "computed input", "precision"])
def test_quantisation_divides_in_its_half_type(g, half, optimize, form):
    g.opset = 23
    dtype = np.float32 if form == "precision" else half
    x, scale = g.random(5000).astype(dtype), dtype(0.03)
    value = g.input("x", x.shape, dtype)
    if form == "computed input":
        value = g.Mul(value, half(1.1))
    code = helper.np_dtype_to_tensor_dtype(np.dtype(half))
    attributes = {"precision": code} if form == "precision" else {}
    y = g.QuantizeLinear(value, scale, np.int8(0), **attributes)

    dividend = x * half(1.1) if form == "computed input" else x.astype(half)
    expected = np.rint((dividend / half(scale)).astype(np.float32)).clip(-128, 127)
    actual = infini.load(g.model(y), optimize=optimize).run({"x": x})[y]
    np.testing.assert_array_equal(actual, expected)


def nan_to_num(g, y):
    """As PyTorch exports it."""
    wide, largest = g.Cast(y, to=TensorProto.FLOAT), finfo(np.float16).max
    result = g.Where(g.IsNaN(y), np.float16(0), y)
    result = g.Where(g.And(g.Less(wide, 0.0), g.IsInf(wide)), -largest, result)
    return g.Where(g.And(g.Greater(wide, 0.0), g.IsInf(wide)), largest, result)


TESTS_OF_VALUES = {
    "IsInf": lambda g, y: g.Where(g.IsInf(y), np.float16(0), y),
    "IsInf in float64": lambda g, y: g.IsInf(g.Cast(y, to=TensorProto.DOUBLE)),
    "nan_to_num": nan_to_num,
    "equal to infinity": lambda g, y: g.Equal(g.Abs(y), np.float16(np.inf)),
    "below infinity": lambda g, y: g.Less(g.Abs(y), np.float16(np.inf)),
    "above -infinity": lambda g, y: g.Greater(y, np.float16(-np.inf)),
    "equal to 1": lambda g, y: g.Equal(y, np.float16(1)),
    "cast to bool": lambda g, y: g.Cast(y, to=TensorProto.BOOL),
    "NonZero": lambda g, y: g.NonZero(y),
    "Unique": lambda g, y: g.Unique(y),
}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", TESTS_OF_VALUES)
def test_equality_and_infinity_are_those_of_the_rounded_value(g, name):
    inputs = {
        "a": np.float16([300, -300, 1e-5, 0.1, 1, 2]),
        "b": np.float16([300, 300, 1e-5, 10, 1, 2]),
    }
    y = g.Mul(*(g.input(name, [6], np.float16) for name in inputs))
    check(g.model(TESTS_OF_VALUES[name](g, y)), inputs, tolerance=0, baseline=reference_results)


def test_a_guard_by_order_sees_the_value_that_it_lets_through(g):
    y = g.Mul(g.input("x", [2], np.float16), np.float16(1e-5))
    root = g.Sqrt(g.Where(g.Less(y, np.float16(0)), np.float16(0), y))
    check(g.model(root), {"x": np.float16([-1e-5, 1])}, baseline=reference_results)


@pytest.mark.parametrize("order", [1, -1])
def test_a_cache_may_also_be_an_output_in_float32(g, order):
    past, x = (g.input(name, [3], np.float16) for name in ("past", "x"))
    cache = g.Concat(past, g.Neg(x), axis=0)
    inputs = {"past": g.random(3).astype(np.float16), "x": g.random(3).astype(np.float16)}
    check(g.model(*[cache, g.Cast(cache, to=TensorProto.FLOAT)][::order]), inputs)


def test_types_that_differ_in_the_file_are_still_refused(g):
    y = g.Add(g.Neg(g.input("x", [3], np.float16)), g.input("w", [3]))
    assert_fails(lambda: infini.load(g.model(y)), "float16", "float32")


@HALVES
def test_moving_16_bit_floats_does_not_widen_them(g, half):
    x = g.input("x", ["n", 6], half)
    y = g.Concat(g.Gather(g.random(9, 6).astype(half), g.input("i", [2], np.int64)), x, axis=0)
    assert "cast" not in computing_ops(infini.load(g.model(g.Transpose(y))))


@HALVES
@pytest.mark.parametrize("form", ["erf", "tanh"])
def test_a_layer_is_fused_and_its_weights_stay_in_16_bits(g, half, form):
    x = g.Add(g.MatMul(g.input("x", ["n", 130]), g.random(130, 140) / 9), g.random(140))
    if form == "erf":
        gate = g.Erf(g.Div(x, float(np.sqrt(2))))
    else:
        gate = g.Tanh(g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), float(np.sqrt(2 / np.pi))))
    y = g.Mul(g.Mul(x, 0.5), g.Add(gate, 1.0))
    steps = check_as_half(g.model(y), {"x": g.random(5, 130)}, half, steps=2)
    assert working(steps) == ["cast", "matmul", "cast"]
    assert any(step.kernel.startswith(f"{np.dtype(half).name}_panels.") for step in steps)
    assert any(step.kernel.startswith(f"{np.dtype(half).name}_panels") for step in steps)


@HALVES
def test_a_convolution_is_fused(g, half):
    x = g.input("x", [1, 16, 20, 20])
    y = g.Conv(x, g.random(16, 16, 3, 3), pads=[1] * 4)
    y = g.BatchNormalization(y, *g.random(3, 16), np.abs(g.random(16)))
    steps = check_as_half(g.model(g.Relu(y)), {"x": g.random(1, 16, 20, 20)}, half, steps=2)
    assert [op for op in working(steps) if op != "copy"] == ["cast", "conv", "cast"]
    assert any(step.kernel.startswith("winograd4") for step in steps)


@HALVES
@pytest.mark.parametrize("form", ["llama", "gpt2"])
def test_a_decoder_is_fused_and_reads_its_cache_in_place(half, form):
    proto = getattr(decoders, form)()
    cached = baseline_results(proto, decoders.feed(proto, [1, 2, 3, 4, 5, 6]))
    steps = check_as_half(proto, decoders.feed(proto, [7], cached), half, steps=4)
    assert Counter(working(steps))["attention"] == decoders.Config.layers
    wide = [step for step in steps if step.result.startswith("float32") and step.kernel != "view"]
    assert not [step for step in wide if ", 7, " in step.result]
