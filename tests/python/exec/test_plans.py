"""Layouts, views and sizes: what is settled per set of shapes."""

import infini
import numpy as np
import pytest
from graphs import Graph, check, computing_ops


def conv(g, x, inputs, outputs, size=1, **attributes):
    weight = g.random(outputs, inputs, size, size) / (inputs * size * size) ** 0.5
    return g.Conv(x, weight.astype(np.float32), pads=[size // 2] * 4, **attributes)


def classify(g, x, channels):
    return g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.random(5, channels), g.random(5), transB=1)


def images(g):
    return [{"x": g.random(*shape)} for shape in [(1, 3, 12, 12), (3, 3, 9, 14)]]


def assert_tuned_and_copy_free(model, inputs):
    tuned = f".{infini.cpu_instruction_set()}"
    for step in model.steps(inputs):
        assert step.kernel.endswith(tuned) or step.kernel == "in place", step


def test_a_residual_network_makes_no_copy(g):
    x = g.Relu(conv(g, g.input("x", ["n", 3, "h", "w"]), 3, 8, 7, strides=[2, 2]))
    x = g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4)
    for _ in range(2):
        inner = g.Conv(g.Relu(conv(g, x, 8, 16)), g.random(16, 1, 3, 3), group=16, pads=[1] * 4)
        gate = g.Sigmoid(conv(g, g.GlobalAveragePool(inner), 16, 16))
        x = g.Relu(g.Add(conv(g, g.Mul(inner, gate), 16, 8, 3), x))
    model = check(g.model(classify(g, x, 8)), *images(g))
    for inputs in images(g):
        assert_tuned_and_copy_free(model, inputs)


@pytest.mark.parametrize("nested", [False, True])
def test_a_dense_network_makes_no_copy(g, nested):
    parts = [conv(g, g.input("x", ["n", 3, "h", "w"]), 3, 4, 3)]
    for layer in range(1, 5):
        joined = g.Concat(*parts, axis=1)
        statistics = [g.random(4 * layer) ** 2 + 0.5 for _ in range(4)]
        new = conv(g, g.Relu(g.BatchNormalization(joined, *statistics)), 4 * layer, 4, 3)
        parts = [joined, new] if nested else [*parts, new]
    pooled = g.AveragePool(g.Concat(*parts, axis=1), kernel_shape=[2, 2], strides=[2, 2])
    model = check(g.model(classify(g, pooled, 20)), *images(g))
    for inputs in images(g):
        assert_tuned_and_copy_free(model, inputs)


def test_views_cost_no_step(g):
    x = g.Relu(g.input("x", ["n", 12]))
    split = g.Transpose(g.Reshape(x, np.array([0, 3, 4])), perm=[2, 0, 1])
    backwards = g.Slice(split, *(np.array([value]) for value in (-1, -(2**63), 0, -2)))
    repeated = g.Expand(g.Unsqueeze(backwards, np.array([1])), np.array([1, 5, 1, 1]))
    inputs = {"x": g.random(2, 12)}
    assert computing_ops(check(g.model(g.Neg(repeated)), inputs), inputs) == ["relu", "neg"]


def test_attention_serves_any_batch_and_length_with_a_cache_that_starts_empty(g):
    x, past = g.input("x", ["batch", "length", 8]), g.input("past", ["batch", 2, "past", 4])
    target = g.Concat(g.Shape(x, end=2), np.array([2, 4]), axis=0)

    def heads():
        return g.Transpose(g.Reshape(g.MatMul(x, g.random(8, 8)), target), perm=[0, 2, 1, 3])

    present = g.Concat(past, heads(), axis=2)
    weights = g.Softmax(g.Div(g.MatMul(heads(), g.Transpose(present, perm=[0, 1, 3, 2])), 8.0))
    mixed = g.Transpose(g.MatMul(weights, present), perm=[0, 2, 1, 3])
    y = g.Add(g.MatMul(g.Reshape(mixed, g.Shape(x)), g.random(8, 8)), x)
    sizes = [(1, 5, 0), (1, 1, 5), (3, 70, 2), (2, 1, 1), (1, 5, 0)]
    runs = [{"x": g.random(b, n, 8), "past": g.random(b, 2, p, 4)} for b, n, p in sizes]
    check(g.model(g.LayerNormalization(y, g.random(8), g.random(8)), present), *runs)


def test_sizes_that_depend_on_data(g):
    x = g.input("x", ["n", 3])
    places = g.Transpose(g.NonZero(g.Greater(x, 0.0)))
    picked = g.GatherND(g.Exp(x), places)
    again = g.NonZero(g.Greater(picked, 2.0))
    steps = g.Range(np.array(0), g.Size(again), np.array(1))
    runs = [{"x": x} for x in (g.random(4, 3), g.random(4, 3), -np.ones((4, 3), np.float32))]
    check(g.model(picked, g.Concat(picked, picked, axis=0), steps), *runs)


def test_shapes_and_even_ranks_may_arrive_as_inputs(g):
    x = g.Reshape(g.input("x", None), g.input("shape", [None], np.int64))
    statistics = [g.random(2) ** 2 + 0.5 for _ in range(4)]
    y = g.GlobalAveragePool(g.Relu(g.BatchNormalization(x, *statistics)))
    shapes = [[1, 2, 12], [3, 2, -1, 2], [2, 2, 6]]
    model = check(g.model(y), *({"x": g.random(4, 6), "shape": np.array(s)} for s in shapes))
    assert model.outputs[0].shape is None


def test_an_empty_batch(g):
    y = classify(g, conv(g, g.input("x", ["n", 3, 4, 4]), 3, 4, 3), 4)
    assert infini.load(g.model(y)).run({"x": g.random(0, 3, 4, 4)})[y].shape == (0, 5)


class RandomGraph:
    """Chains views, concatenations and kernels that want different layouts."""

    def __init__(self, seed):
        self.g = Graph(seed=seed)
        self.rng = self.g.rng
        shape = tuple(int(size) for size in self.rng.integers(1, 5, 4))
        self.inputs = {"x": self.g.random(*shape)}
        self.shapes = {self.g.input("x", ["n", shape[1], "h", "w"]): shape}
        kinds = [self.conv, self.concat, self.concat, self.add, self.transpose, self.slice]
        kinds += [self.reshape, self.matmul, self.rowwise]
        for _ in range(14):
            x = self.pick(list(self.shapes)[-4:])
            name, shape = self.pick(kinds)(x, list(self.shapes[x]), int(self.rng.integers(4)))
            if np.prod(shape) < 3000:
                self.shapes[name] = tuple(shape)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def conv(self, x, shape, _axis):
        channels = self.pick([1, 2, shape[1]])
        y = conv(self.g, x, shape[1], channels, self.pick([1, 3]))
        return y, [shape[0], channels, *shape[2:]]

    def concat(self, x, shape, axis):
        def rest(sizes):
            return [*sizes[:axis], *sizes[axis + 1 :]]

        fitting = [name for name, other in self.shapes.items() if rest(other) == rest(shape)]
        parts = fitting[: self.rng.integers(3)] + [self.pick(fitting), x][self.rng.integers(2) :]
        shape[axis] = sum(self.shapes[part][axis] for part in parts)
        return self.g.Concat(*parts, axis=axis), shape

    def add(self, x, shape, _axis):
        same = [name for name, other in self.shapes.items() if other == tuple(shape)]
        return self.g.Relu(self.g.Add(x, self.pick(same))), shape

    def transpose(self, x, shape, _axis):
        order = self.rng.permutation(4).tolist()
        return self.g.Transpose(x, perm=order), [shape[axis] for axis in order]

    def slice(self, x, shape, axis):
        start, step = int(self.rng.integers(shape[axis])), self.pick([1, 2, -1])
        shape[axis] = len(range(shape[axis])[start::step])
        operands = [np.array([value]) for value in (start, step * 10**6, axis, step)]
        return self.g.Slice(x, *operands), shape

    def reshape(self, x, shape, _axis):
        target = self.rng.permutation(shape).tolist()
        return self.g.Reshape(x, np.array(target)), target

    def matmul(self, x, shape, _axis):
        columns = self.pick([2, shape[3]])
        weight = self.g.random(shape[3], columns) / np.float32(shape[3])
        return self.g.MatMul(x, weight), [*shape[:3], columns]

    def rowwise(self, x, shape, axis):
        if self.rng.integers(2):
            return self.g.Softmax(x, axis=axis), shape
        shape[axis] = 1
        return self.g.ReduceMean(x, np.array([axis])), shape


@pytest.mark.parametrize("seed", range(300))
def test_random_graphs_of_views_and_concatenations(seed):
    graph = RandomGraph(seed)
    names = list(graph.shapes)
    outputs = {names[-1], names[-2], graph.pick(names)}
    # Every value is also read at the end, through a sum that nothing can be fused with.
    sums = [graph.g.ReduceSum(name, np.array([0])) for name in names] if seed % 2 else []
    check(graph.g.model(*sorted(outputs), *sums), graph.inputs, graph.inputs, tolerance=1e-4)
