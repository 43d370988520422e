"""`last_position` gives the last row of an output, and computes no other where it can."""

import infini
import numpy as np
import pytest
from graphs import assert_close, assert_fails, baseline_results
from onnx import TensorProto

SIZE = 5


def project(g, x="x"):
    return g.MatMul(x, g.random(SIZE, SIZE))


def in_branches(g, build, outputs=1):
    bodies = [g.inner(prefix) for prefix in ("then.", "else.")]
    then, otherwise = (body.graph(*build(body)) for body in bodies)
    is_positive = g.Greater(g.ReduceSum("x", keepdims=0), 0.0)
    return g.If(is_positive, then_branch=then, else_branch=otherwise, outputs=outputs)


def twice(g):
    y = project(g)
    return y, g.Identity(y)


ROW_BY_ROW = {
    "product": project,
    "bias": lambda g: g.Add(project(g), g.random(SIZE)),
    "bias first": lambda g: g.Add(g.random(SIZE), project(g)),
    "cast": lambda g: g.Cast(project(g), to=TensorProto.DOUBLE),
    "softcap": lambda g: g.Mul(g.Tanh(g.Div(project(g), 3.0)), 3.0),
    "branches": lambda g: in_branches(g, lambda body: [project(body)]),
}
OTHERS = {
    "input": lambda g: g.Identity("x"),
    "residual": lambda g: g.Add(project(g), "x"),
    "bias by row": lambda g: g.Add(project(g), g.random(SIZE, 1)),
    "matrix of biases": lambda g: g.Add(project(g), g.random(SIZE, SIZE)),
    "softmax over rows": lambda g: g.Softmax(project(g), axis=1),
    "weight first": lambda g: g.MatMul(g.random(SIZE, SIZE), "x"),
    "vector": lambda g: g.MatMul("x", g.random(SIZE)),
    "gemm": lambda g: g.Gemm(g.ReduceSum("x", [0], keepdims=0), *g.random(2, SIZE, SIZE), transA=1),
    "slopes by row": lambda g: g.PRelu(project(g), g.random(SIZE, 1)),
    "square": lambda g: g.Mul(y := project(g), y),
    "branches of one value": lambda g: g.Add(in_branches(g, twice, 2)[0], 1.0),
}


def check_cut(g, load, outputs, cut, optimize=True, length=SIZE):
    proto = g.model(*outputs)
    model = load(proto, last_position=cut, optimize=optimize)
    x = g.random(2, length, SIZE)
    for inputs in ({"x": x}, {"x": -x}):
        expected = dict(zip(outputs, baseline_results(proto, inputs), strict=True))
        for name, actual in model.run(inputs).items():
            assert_close(actual, expected[name][..., -1:, :] if name in cut else expected[name])
    return model.steps({"x": x})


@pytest.fixture(autouse=True)
def _input(g):
    g.input("x", ["batch", "length", SIZE])


@pytest.mark.parametrize("head", ROW_BY_ROW)
def test_only_the_last_row_is_computed(g, head, load):
    y = ROW_BY_ROW[head](g)
    (product,) = [step for step in check_cut(g, load, [y], [y]) if step.op == "matmul"]
    assert f"[2, 1, {SIZE}]" in product.result


@pytest.mark.parametrize("head", ROW_BY_ROW | OTHERS)
@pytest.mark.parametrize("optimize", [True, False])
def test_any_head(g, head, optimize, load):
    y = (ROW_BY_ROW | OTHERS)[head](g)
    check_cut(g, load, [y], [y], optimize)


@pytest.mark.parametrize("head", ROW_BY_ROW)
@pytest.mark.parametrize("use", ["Identity", "Neg", "Shape"])
def test_an_output_that_is_used_elsewhere(g, head, use, load):
    y = ROW_BY_ROW[head](g)
    check_cut(g, load, [y, getattr(g, use)(y)], [y])


@pytest.mark.parametrize("cut", [[0], [1], [0, 1], [0, 0]])
def test_two_outputs_of_a_branch_that_are_one_value(g, cut, load):
    outputs = in_branches(g, twice, 2)
    check_cut(g, load, outputs, [outputs[index] for index in cut])


@pytest.mark.parametrize("length", [0, 1])
@pytest.mark.parametrize("head", ROW_BY_ROW)
def test_short_inputs(g, head, length, load):
    y = ROW_BY_ROW[head](g)
    check_cut(g, load, [y], [y], length=length)


def test_bad_names_and_ranks(g):
    shape, sequence = g.Shape("x"), g.SequenceConstruct("x")
    proto = g.model(shape, sequence)
    for name in (shape, sequence):
        assert_fails(lambda name=name: infini.load(proto, last_position=[name]), name, "two axes")
    assert_fails(lambda: infini.load(proto, last_position=["x"]), '"x"')
    for value in (shape, None, np.int64(1)):
        assert_fails(lambda value=value: infini.load(proto, last_position=value), "list")
