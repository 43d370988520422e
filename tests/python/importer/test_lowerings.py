"""Meanings of ONNX operators that ONNX's own node tests do not reach."""

import infini
import numpy as np
import pytest
from graphs import Graph, check


def test_old_opsets_keep_their_meaning():
    g = Graph(opset=9)
    x = g.Unsqueeze(g.Slice(g.input("x", [2, 6, 4]), starts=[1], ends=[9], axes=[1]), axes=[0])
    first, second = g.Split(g.Softmax(x, axis=2), axis=2, split=[2, 3], outputs=2)
    outputs = g.Squeeze(g.Clip(first, max=0.05), axes=[0]), g.ReduceSum(second, axes=[1, 3])
    check(g.model(*outputs), {"x": g.random(2, 6, 4)})


@pytest.mark.parametrize(("alpha", "beta"), [(0.125, 1.0), (1e-8, 1.0), (1.0, -2.0)])
def test_half_gemm_scales_before_it_rounds(g, alpha, beta):
    a, c = np.full((2, 64), 40, np.float16), np.float16(30000 if beta < 0 else 0)
    y = g.Gemm(g.input("a", a.shape, a.dtype), a, c, alpha=alpha, beta=beta, transB=1)
    expected = np.full((2, 2), alpha * 64 * 1600 + beta * float(c), np.float16)
    np.testing.assert_array_equal(infini.load(g.model(y)).run({"a": a})[y], expected, strict=True)


def test_float_ranges_have_the_baselines_length(g):
    y = g.Range(0.0, g.input("limit", []), g.input("step", []))
    pairs = [(step * count, step) for step in (0.1, -0.7, 1 / 3) for count in range(-1, 30)]
    check(g.model(y), *({"limit": np.array(a, "f"), "step": np.array(b, "f")} for a, b in pairs))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("used", [[0], [1], [1, 0]])
def test_top_k_with_ties_and_unused_outputs(g, largest, used):
    x = g.Transpose(g.input("x", ["n", 7]))
    results = g.TopK(x, g.input("k", [1], np.int64), axis=0, largest=largest, outputs=2)
    folded = g.TopK(g.random(5), np.array([2]), outputs=2)[1]
    outputs = [g.Concat(results[index], results[index], axis=1) for index in used]
    runs = [{"x": g.random(4, 7).round(), "k": np.array([k])} for k in (3, 7, 0)]
    check(g.model(*outputs, folded), *runs)
