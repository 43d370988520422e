"""Random graphs, rich in what the optimiser rewrites, give the same results with it off.

INFINI_RANDOM_GRAPHS=20000 tries more seeds.
"""

import os

import infini
import numpy as np
import pytest
from graphs import Graph, computing_ops

SEEDS = int(os.environ.get("INFINI_RANDOM_GRAPHS", "400"))


class Builder:
    """Each value is [n, 4, 4, 4], so that a rule which mixes up axes still finds sizes that fit."""

    def __init__(self, g, values, depth=0):
        self.g, self.values, self.depth = g, list(values), depth

    def choose(self, *choices):
        return choices[self.g.rng.integers(len(choices))]

    def value(self):
        """Mostly the newest, so that chains form."""
        return self.choose(self.values[-1], self.values[-1], self.choose(*self.values))

    def operand(self):
        shape = self.choose((), (1,), (4,), (4, 1), (4, 1, 1), (1, 4, 1, 1), (4, 4), (4, 4, 4))
        return self.choose(self.g.random(*shape), self.g.random(*shape), self.choose(*self.values))

    def either_order(self, add_node, a, b):
        return self.choose(lambda: add_node(a, b), lambda: add_node(b, a))()

    def conv(self):
        groups, size = self.choose(1, 1, 2, 4), self.choose(1, 3)
        weights = [self.g.random(4, 4 // groups, size, size) / (2 * size), self.g.random(4)]
        options = {"group": groups, "pads": [size // 2] * 4}
        return self.g.Conv(self.value(), *weights[: self.choose(1, 2)], **options)

    def matmul(self):
        other = self.choose(self.g.random(4, 4) / 2, self.g.Tanh(self.choose(*self.values)))
        return self.g.MatMul(self.value(), other)

    def arithmetic(self):
        add_node = self.choose(self.g.Add, self.g.Add, self.g.Mul, self.g.Sub, self.g.Max)
        return self.either_order(add_node, self.value(), self.operand())

    def activation(self):
        name = self.choose(
            "Relu", "Tanh", "Sigmoid", "HardSwish", "LeakyRelu", "Neg", "Clip", "Elu"
        )
        return getattr(self.g, name)(self.value(), *([-0.5, 1.0] if name == "Clip" else []))

    def batch_norm(self):
        variance = np.abs(self.g.random(4)) + 0.5
        return self.g.BatchNormalization(self.value(), *self.g.random(3, 4), variance)

    def spelled_out_norm(self):
        g, x = self.g, self.value()
        axes = self.choose([-1], [3], [2, 3], [1], [2])
        centred = g.Sub(x, g.ReduceMean(x, np.array(axes)))
        square = self.choose(lambda: g.Mul(centred, centred), lambda: g.Pow(centred, 2.0))()
        variance = g.ReduceMean(square, np.array(self.choose(axes, axes, [-1])))
        return g.Div(centred, g.Sqrt(g.Add(variance, self.choose(0.1, 1.0))))

    def spelled_out_gate(self):
        g, x = self.g, self.value()
        inner = self.choose(x, x, self.value())
        if self.choose(True, False):
            return self.either_order(g.Mul, x, g.Sigmoid(inner))
        gate = g.Add(g.Erf(g.Div(inner, self.choose(2**0.5, 2**0.5, 1.5))), 1.0)
        return self.either_order(g.Mul, self.either_order(g.Mul, x, gate), 0.5)

    def attention(self):
        g = self.g
        query, key = g.Tanh(self.value()), g.Tanh(self.choose(*self.values))
        scores = g.MatMul(query, g.Transpose(key, perm=self.choose([0, 1, 3, 2], [0, 2, 3, 1])))
        scores = self.choose(g.Mul, g.Div, lambda x, _: x)(scores, 2.0)
        if self.choose(True, False):
            scores = g.Add(scores, self.operand())
        return g.MatMul(g.Softmax(scores, axis=self.choose(-1, -1, 2)), self.choose(*self.values))

    def rearrange(self):
        g, x, axis = self.g, self.value(), self.choose(1, 2, 3)
        if self.choose(True, False):
            return g.Transpose(x, perm=[0, *(1 + g.rng.permutation(3))])
        parts = [g.Split(y, np.array([1, 3]), axis=axis, outputs=2) for y in (x, self.value())]
        return g.Concat(g.Relu(parts[0][1]), g.Neg(parts[1][0]), axis=axis)

    def resample(self):
        pool = self.choose(self.g.MaxPool, self.g.AveragePool)
        small = pool(self.value(), kernel_shape=[2, 2], strides=[2, 2])
        return self.g.Resize(
            small, "", np.float32([1, 1, 2, 2]), mode=self.choose("nearest", "linear")
        )

    def body(self, inputs=()):
        inner = self.g.inner(f"b{len(self.g.nodes)}_{self.g.rng.integers(10**9)}")
        inner.rng = self.g.rng
        names = [inner.input(inner.prefix + name, shape, dtype) for name, shape, dtype in inputs]
        builder = Builder(inner, self.values + names[2:], self.depth + 1)
        return inner.graph(*names[1:2], builder.grow(3)[-1])

    def control(self):
        if self.depth > 1:
            return self.activation()
        if self.choose(True, False):
            return self.g.If("flag", then_branch=self.body(), else_branch=self.body())
        body = self.body([("i", [], np.int64), ("go", [], bool), ("v", None, np.float32)])
        return self.g.Loop(np.array(2), "", self.value(), body=body)

    def grow(self, count):
        steps = [self.conv, self.matmul, self.arithmetic, self.arithmetic, self.activation] * 2
        steps += [self.batch_norm, self.spelled_out_norm, self.spelled_out_gate, self.attention]
        steps += [self.rearrange, self.resample, self.control]
        for _ in range(count):
            self.values.append(self.choose(*steps)())
        return self.values


def compare(seed, **options):
    """Returns how many steps the optimiser saved."""
    g = Graph(seed=seed)
    g.input("flag", [], bool)
    builder = Builder(g, [g.input("x", [seed % 2 or "n", 4, 4, 4]), g.input("y", ["m", 4, 4, 4])])
    values = builder.grow(g.rng.integers(2, 14))
    proto = g.model(*dict.fromkeys([values[-1], builder.choose(*values)]))
    optimised, plain = infini.load(proto, **options), infini.load(proto, optimize=False)
    for x_batch, y_batch in [(1, 1), (1, 3)] + [(2, 2), (3, 1)] * (1 - seed % 2):
        inputs = {
            "x": g.random(x_batch, 4, 4, 4),
            "y": g.random(y_batch, 4, 4, 4),
            "flag": y_batch > 1,
        }
        try:
            expected = plain.run(inputs)
        except infini.Error:
            assert x_batch != y_batch  # Concat does not broadcast.
            continue
        for name, actual in optimised.run(inputs).items():
            scale = np.abs(expected[name]).max() + 1
            np.testing.assert_allclose(
                actual, expected[name], rtol=0, atol=2e-4 * scale, strict=True
            )
    return len(computing_ops(plain)) - len(computing_ops(optimised))


@pytest.mark.filterwarnings("ignore::infini.FallbackWarning")
@pytest.mark.parametrize("first", range(0, SEEDS, 100))
def test_optimising_changes_no_result(first, device, prefer):
    saved = 0
    for seed in range(first, first + 100):
        try:
            saved += compare(seed, device=device, prefer=prefer)
        except (AssertionError, infini.Error) as error:
            pytest.fail(f"seed {seed}: {error}")
    assert saved > 100
