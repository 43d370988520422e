"""A model that has seen other shapes gives the same bits as one that is freshly loaded.

INFINI_RANDOM_PLANS=20000 tries more seeds.
"""

import os

import infini
import numpy as np
import pytest
from graphs import Graph
from onnx import TensorProto

SEEDS = int(os.environ.get("INFINI_RANDOM_PLANS", "100"))
WIDTH = 4


class Builder:
    """Each value is [batch, some length, WIDTH]."""

    def __init__(self, g):
        self.g = g
        self.values = [g.input(name, ["batch", f"{name}_length", WIDTH]) for name in "xyz"]

    def choose(self, *choices):
        return choices[self.g.rng.integers(len(choices))]

    def value(self):
        return self.choose(self.values[-1], self.choose(*self.values))

    def elementwise(self):
        return self.choose(self.g.Neg, self.g.Relu, self.g.Tanh)(self.value())

    def join(self):
        parts = [self.choose(self.value, self.elementwise)() for _ in range(self.choose(2, 2, 3))]
        return self.g.Concat(*parts, axis=1)

    def join_columns(self):
        g, x = self.g, self.value()
        wide = g.Concat(g.Neg(x), self.choose(x, g.Relu(x)), axis=2)
        if self.choose(True, False):
            return g.Reshape(wide, self.shape(x, g.Mul(self.length(x), [2])), allowzero=1)
        return g.MatMul(wide, g.random(2 * WIDTH, WIDTH))

    def length(self, x):
        return self.g.Shape(x, start=1, end=2)

    def shape(self, x, length):
        return self.g.Concat(self.g.Shape(x, end=1), length, [WIDTH], axis=0)

    def cut(self):
        start, end, step = self.choose(
            (1, 99, 1), (0, 3, 1), (-2, 99, 1), (0, 99, 2), (-1, -99, -1)
        )
        limit = self.choose([end], self.length(self.value())) if step > 0 else [end]
        return self.g.Slice(self.value(), [start], limit, [1], [step])

    def reshuffle(self):
        g, x = self.g, self.value()
        turned = g.Transpose(x, perm=self.choose([0, 2, 1], [1, 0, 2], [2, 1, 0]))
        return g.Reshape(self.choose(turned, g.Neg(turned)), g.Shape(x), allowzero=1)

    def reduce(self):
        total = self.g.ReduceSum(self.value(), [1])
        if self.choose(True, False):
            return self.g.Expand(total, self.g.Shape(self.value()))
        return self.choose(self.g.Add, self.g.Mul)(self.value(), total)

    def product(self):
        return self.g.MatMul(self.value(), self.g.random(WIDTH, WIDTH))

    def attend(self):
        g, keys = self.g, self.value()
        scores = g.MatMul(self.value(), g.Transpose(keys, perm=[0, 2, 1]))
        return g.MatMul(self.choose(g.Softmax, g.Tanh)(scores), keys)

    def normalize(self):
        return self.g.Softmax(self.value(), axis=self.choose(1, 2))

    def count(self):
        g, x = self.g, self.value()
        start = g.Squeeze(self.length(self.value()))
        places = g.Range(start, g.Add(start, g.Squeeze(self.length(x))), np.int64(1))
        return g.Add(x, g.Unsqueeze(g.Cast(places, to=TensorProto.FLOAT), [1]))

    def select(self):
        """Its length depends on data, so a new stage begins."""
        g, x = self.g, self.value()
        return g.Compress(x, g.Greater(g.ReduceSum(x, [0, 2], keepdims=0), 0.0), axis=1)

    def branch(self):
        g = self.g
        then, otherwise = (g.inner(f"{name}{len(g.nodes)}.") for name in ("then", "else"))
        return g.If(
            g.Greater(self.length(self.value()), [3]),
            then_branch=then.graph(then.Concat(then.Neg(self.value()), self.value(), axis=1)),
            else_branch=otherwise.graph(otherwise.Identity(self.value())),
        )

    def grow(self, count):
        steps = [self.elementwise, self.join, self.join, self.join_columns, self.cut, self.cut]
        steps += [self.reshuffle, self.reduce, self.product, self.attend, self.normalize]
        steps += [self.count, self.select, self.branch]
        for _ in range(count):
            self.values.append(self.choose(*steps)())

    def array(self, *shape):
        g = self.g
        forms = [lambda: g.random(*shape)] * 5 + [
            lambda: g.random(*shape[::-1]).T,
            lambda: g.random(shape[0], shape[1] + 2, shape[2])[:, 2:],
            lambda: g.random(*shape)[:, ::-1],
            lambda: np.broadcast_to(g.random(shape[2]), shape),
        ]
        return self.choose(*forms)()

    def walk(self, count):
        """Inputs that differ a little from one to the next. Some have unequal batches."""
        batch, inputs = 2, {name: self.array(2, 3, WIDTH) for name in "xyz"}
        for _ in range(count):
            name = self.choose(*"xyz")
            length = inputs[name].shape[1]
            length = self.choose(length + 1, length + 1, max(length - 1, 0), length, 0, 1, 17)
            inputs[name] = self.array(batch, length, WIDTH)
            if self.g.rng.random() < 0.15:
                batch = self.choose(1, 2, 3)
                inputs = {key: self.array(batch, *old.shape[1:]) for key, old in inputs.items()}
            if self.g.rng.random() < 0.1:
                yield inputs | {name: self.array(5, length, WIDTH)}
            yield inputs

    def series(self, count):
        """Inputs whose lengths change in equal steps, for which plans are made ahead."""
        steps = {name: self.choose(0, 1, 1, 2, -1) for name in "xyz"}
        for index in range(count):
            lengths = {name: max(9 + index * step, 0) for name, step in steps.items()}
            yield {name: self.g.random(2, length, WIDTH) for name, length in lengths.items()}


def outcome(model, inputs):
    try:
        return [(array.shape, array.tobytes()) for array in model.run(inputs).values()]
    except infini.Error as error:
        return str(error)


def compare(seed, load, inputs_of):
    """Returns how many runs gave results."""
    builder = Builder(Graph(seed=seed))
    builder.grow(builder.g.rng.integers(2, 11))
    outputs = [builder.values[-1], builder.choose(*builder.values), builder.choose(*builder.values)]
    data = builder.g.model(*dict.fromkeys(outputs)).SerializeToString()
    options = {"threads": 1, "optimize": seed % 4 > 0}
    model, successes = load(data, **options), 0
    for step, inputs in enumerate(inputs_of(builder, 16)):
        expected = outcome(load(data, **options), inputs)
        assert outcome(model, inputs) == expected, f"seed {seed}, run {step}"
        successes += isinstance(expected, list)
    return successes


@pytest.mark.parametrize("first", range(0, SEEDS, 50))
@pytest.mark.parametrize("inputs_of", [Builder.walk, Builder.series])
def test_earlier_shapes_change_no_result(first, inputs_of, load, on_cpu):
    seeds = range(first, first + (50 if on_cpu else 5))
    assert sum(compare(seed, load, inputs_of) for seed in seeds) > 12 * len(seeds)


@pytest.mark.parametrize("limit", range(4, 12))
def test_a_later_length_that_would_fail_spoils_no_earlier_one(limit, load):
    g = Graph()
    x, table = g.input("x", ["length"]), g.random(limit)
    model = load(g.model(g.Add(x, g.Slice(table, [0], g.Shape(x)))).SerializeToString())
    for length in range(1, limit + 1):
        values = g.random(length)
        (result,) = model.run({"x": values}).values()
        np.testing.assert_array_equal(result, values + table[:length])
    with pytest.raises(infini.Error, match="Add"):
        model.run({"x": g.random(limit + 1)})
