"""Matmuls of one tensor with several encoded weights become one."""

import numpy as np
import pytest
from graphs import assert_close
from ml_dtypes import bfloat16

DEPTH = 160
WIDTHS = (131, 192, 105)


def exact(g, width, half=bfloat16):
    return g.random(DEPTH, width).astype(half).astype(np.float32)


def count_products(model):
    return sum("matmul" in step.op for step in model.steps())


@pytest.mark.parametrize("weights", [None, "int8", "int4"])
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("transposed", [(0, 0, 0), (1, 1, 1), (0, 1, 0)])
def test_each_result_is_what_it_would_be_alone(g, weights, has_bias, transposed, load):
    x = g.input("x", ["rows", DEPTH])
    products = []
    for width, is_transposed in zip(WIDTHS, transposed, strict=True):
        weight = exact(g, width)
        operands = [x, weight.T.copy() if is_transposed else weight]
        operands += [g.random(width)] if has_bias else []
        products.append(g.Gemm(*operands, transB=is_transposed))
    proto = g.model(*products)
    joined, apart = load(proto, weights=weights), load(proto, weights=weights, optimize=False)
    assert count_products(joined) == 1
    for rows in (1, 3, 20, 0):
        inputs = {"x": g.random(rows, DEPTH)}
        expected = apart.run(inputs)
        for name, result in joined.run(inputs).items():
            assert_close(result, expected[name])


def test_matmuls_that_differ_stay_apart(g, load):
    x, y = g.input("x", [2, DEPTH]), g.input("y", [2, DEPTH])
    a, b, c, d, e = (exact(g, 128) for _ in range(5))
    half, bias = exact(g, 128, np.float16), g.random(128)
    shared = g.constant(e)
    u, v = g.random(2, DEPTH), g.random(2, DEPTH)
    expected = {
        g.MatMul(x, a): u @ a,
        g.MatMul(y, b): v @ b,
        g.Relu(g.MatMul(x, c)): np.maximum(u @ c, 0),
        g.Add(g.MatMul(x, d), bias): u @ d + bias,
        g.MatMul(x, half): u @ half,
        g.MatMul(x, shared): u @ e,
        g.MatMul(y, shared): v @ e,
    }
    model = load(g.model(*expected))
    assert count_products(model) == len(expected)
    for name, result in model.run({"x": u, "y": v}).items():
        assert_close(result, expected[name])


def test_matmuls_in_16_bit_floats(g, load, on_cpu):
    x = g.input("x", [2, DEPTH], np.float16)
    weights = [g.random(DEPTH, width).astype(np.float16) for width in WIDTHS]
    model = load(g.model(*(g.MatMul(x, weight) for weight in weights)))
    assert count_products(model) == 1 or not on_cpu
    rows = g.random(2, DEPTH).astype(np.float16)
    for result, weight in zip(model.run({"x": rows}).values(), weights, strict=True):
        assert_close(result, (rows.astype(np.float32) @ weight).astype(np.float16), 2e-3)
