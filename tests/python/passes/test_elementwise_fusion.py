"""Chains of elementwise operators become one step, alone or inside a product or a reduction."""

import infini
import numpy as np
import pytest
from graphs import Graph, assert_fails, check, computing_ops

UNARY = ["Abs", "Neg", "Relu", "Floor", "Tanh", "Sigmoid", "Sin", "Sqrt", "Exp", "Softsign"]
BINARY = ["Add", "Sub", "Mul", "Div", "Max", "Min"]


def random_tree(g, leaves, count):
    """Every node is read, and many by several others."""

    def choose(choices):
        return choices[g.rng.integers(len(choices))]

    values = [leaves[0]]
    for _ in range(count):
        last, other = values[-1], choose([*leaves, *values, 0.5, -0.0])
        match g.rng.integers(5):
            case 0:
                values.append(getattr(g, choose(UNARY))(last))
            case 1:
                values.append(g.Where(g.Less(last, other), choose(leaves), last))
            case 2:
                whole = g.Cast(last, to=choose([3, 6, 7, 9, 11]))
                values.append(g.Cast(whole, to=1))
            case _:
                values.append(getattr(g, choose(BINARY))(*choose([(last, other), (other, last)])))
    return values[-1]


def with_special_values(g, *shape):
    special = g.rng.choice(np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0]), shape)
    return np.where(g.rng.random(shape) < 0.05, special, g.random(*shape))


def assert_same_bits(proto, inputs):
    """Fusion does the same arithmetic as the separate steps."""
    fused, plain = infini.load(proto, threads=2), infini.load(proto, optimize=False)
    for actual, expected in zip(*(m.run(inputs).values() for m in (fused, plain)), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
        is_zero = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))
    return fused


@pytest.mark.parametrize("seed", range(60))
def test_a_tree_is_one_step_for_any_shapes(seed):
    g = Graph(seed=seed)
    leaves = [g.input(name, [None] * 3) for name in "abc"]
    proto = g.model(g.Neg(random_tree(g, [g.Add(g.Add(*leaves[:2]), leaves[2]), *leaves], 3)))
    for shapes in [
        [(2, 5, 37)] * 3,
        [(3, 700, 3), (1, 1, 3), (3, 700, 1)],
        [(1, 1, 1), (4, 1, 9000), (1, 3, 1)],
        [(2, 0, 4), (2, 1, 4), (1, 1, 1)],
    ]:
        inputs = {n: with_special_values(g, *shape) for n, shape in zip("abc", shapes, strict=True)}
        model = assert_same_bits(proto, inputs)
    assert computing_ops(model) == ["fused_elementwise"]


@pytest.mark.parametrize("seed", range(20))
def test_parts_that_turn_out_to_be_broadcast_give_the_same_results(seed):
    g = Graph(seed=seed)
    a, b, c = (g.input(name, [None] * 3) for name in "abc")
    y = g.Sub(g.Mul(random_tree(g, [a, b], 2), c), random_tree(g, [b], 2))
    proto = g.model(g.ReduceMax(y, np.array([1])) if seed % 2 else y)
    for shapes in [[(1, 1, 9), (2, 1, 1), (2, 30, 9)], [(1, 1, 1), (1, 7, 1), (5, 1, 3)]]:
        inputs = {n: g.random(*shape) for n, shape in zip("abc", shapes, strict=True)}
        np.testing.assert_equal(
            *(infini.load(proto, optimize=on).run(inputs) for on in (True, False))
        )


def test_a_very_long_chain_is_cut_into_a_few_steps(g):
    x = y = g.input("x", ["n", 19])
    for _ in range(50):
        y = g.Tanh(g.Sub(x, y))
    model = assert_same_bits(g.model(y), {"x": with_special_values(g, 7, 19)})
    assert set(computing_ops(model)) == {"fused_elementwise"}
    assert len(computing_ops(model)) < 10


PRODUCERS = {
    "matmul": lambda g, x: g.MatMul(x, g.random(20, 150)),
    "conv": lambda g, x: g.Conv(x, g.random(150, 16, 1, 1)),
    "winograd": lambda g, x: g.Conv(x, g.random(32, 16, 3, 3), pads=[1] * 4),
    "depthwise": lambda g, x: g.Conv(x, g.random(16, 1, 3, 3), group=16),
    "groups": lambda g, x: g.Conv(x, g.random(24, 4, 3, 3), group=4, strides=[2, 2]),
    "few filters": lambda g, x: g.Conv(x, g.random(2, 16, 3, 3)),
    "transposed": lambda g, x: g.ConvTranspose(x, g.random(16, 24, 4, 4), strides=[2, 2]),
}


@pytest.mark.parametrize("rows", [1, 18])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_chain_is_the_epilogue_of_a_product(g, producer, rows):
    inputs = {"x": g.random(2, 16, rows + 2, 20) / 4}
    y = PRODUCERS[producer](g, g.input("x", inputs["x"].shape))
    (shape,) = (spec.shape for spec in infini.load(g.model(y)).outputs)
    by_channel = g.random(shape[-1]) if producer == "matmul" else g.random(shape[1], 1, 1)
    y = g.Mul(g.Tanh(g.Sub(g.Abs(y), by_channel)), g.Max(y, 0.25))
    if producer != "transposed":
        inputs["r"] = g.random(*shape)
        y = g.Mul(y, g.input("r", shape))
    ops = [op for op in computing_ops(check(g.model(y), inputs, tolerance=1e-4)) if op != "copy"]
    assert ops in (["matmul"], ["conv"], ["conv_transpose"])


def test_a_reader_of_the_shape_does_not_keep_a_chain_from_its_product(g):
    x = g.input("x", [1, 16, "h", "w"])
    y = g.Tanh(g.Neg(PRODUCERS["transposed"](g, x)))
    model = check(g.model(y, g.Shape(y)), {"x": g.random(1, 16, 5, 6) / 4})
    assert "fused_elementwise" not in computing_ops(model)


@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 2], [0, 1, 2]])
@pytest.mark.parametrize("reduction", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"])
def test_a_chain_is_the_input_of_a_reduction(g, reduction, axes):
    distance = g.Abs(g.Sub(g.input("a", [None] * 3), g.input("b", [None] * 3)))
    proto = g.model(getattr(g, reduction)(distance, np.array(axes), keepdims=0))
    pairs = [((3, 50, 70), (1, 50, 1)), ((900, 1, 3), (1, 7, 3)), ((1, 2, 9000), (1, 1, 1))]
    model = check(proto, *({"a": g.random(*a), "b": g.random(*b)} for a, b in pairs))
    assert computing_ops(model) == ["fused_reduce"]


def test_a_small_operand_is_not_computed_again_for_each_element(g):
    gate = g.Sigmoid(g.Neg(g.input("gate", [8, 1])))
    proto = g.model(g.Abs(g.Mul(g.input("x", [8, 500]), gate)))
    model = check(proto, {"gate": g.random(8, 1), "x": g.random(8, 500)})
    assert computing_ops(model) == ["fused_elementwise"] * 2


def test_errors_name_the_nodes_of_a_fused_step(g):
    a, b = (g.input(name, [None], np.int32) for name in "ab")
    model = infini.load(g.model(g.Neg(g.Div(g.Abs(a), b))))
    assert computing_ops(model) == ["fused_elementwise"]
    assert_fails(lambda: model.run({"a": np.int32([1]), "b": np.int32([0])}), "Div", "by zero")
    assert_fails(lambda: model.run({"a": np.int32([1, 2]), "b": np.int32([1] * 3)}), "Div", "[3]")
