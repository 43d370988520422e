"""The rules for decoders fire on each spelling, and keep the results of what only looks alike."""

import infini
import numpy as np
import pytest
from graphs import assert_fails, check, computing_ops, reference_results
from onnx import TensorProto

END = np.iinfo(np.int64).max
SPELLINGS = {
    "quotient": lambda g, x, root: g.Div(x, root),
    "reciprocal": lambda g, x, root: g.Mul(x, g.Reciprocal(root)),
    "one over": lambda g, x, root: g.Mul(g.Div(1.0, root), x),
}


def root_mean_square(g, x, axes=(-1,), epsilon=1e-3, keepdims=1):
    return g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), list(axes), keepdims=keepdims), epsilon))


def batches(g, *shape):
    return [{"x": g.random(count, *shape)} for count in (2, 1, 0)]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("axis", [-1, 2])
def test_rms_norm(g, spelling, axis):
    x = g.input("x", ["n", 3, 20])
    root = g.Sqrt(g.Add(1e-3, g.ReduceMean(g.Pow(x, 2.0), [axis])))
    y = g.Mul(g.random(20), SPELLINGS[spelling](g, x, root))
    assert computing_ops(check(g.model(y), *batches(g, 3, 20))) == ["rms_norm"]


NEAR_NORMS = {
    "another axis": lambda g, x: g.Div(x, root_mean_square(g, x, [1])),
    "two axes": lambda g, x: g.Div(x, root_mean_square(g, x, [1, 2])),
    "a dropped axis": lambda g, x: g.Div(x, root_mean_square(g, x, keepdims=0)),
    "another numerator": lambda g, x: g.Div(g.Relu(x), root_mean_square(g, x)),
    "two over": lambda g, x: g.Mul(x, g.Div(2.0, root_mean_square(g, x))),
    "inverted": lambda g, x: g.Div(root_mean_square(g, x), x),
    "many epsilons": lambda g, x: g.Div(x, root_mean_square(g, x, epsilon=g.random(4) ** 2)),
    "an epsilon of more axes": lambda g, x: g.Div(
        x, root_mean_square(g, x, epsilon=np.ones((1, 1, 1, 1), np.float32))
    ),
    "a one of more axes": lambda g, x: g.Mul(
        x, g.Div(np.ones((1, 1, 1, 1), np.float32), root_mean_square(g, x))
    ),
}


@pytest.mark.parametrize("form", NEAR_NORMS)
def test_what_only_looks_like_rms_norm(g, form):
    y = NEAR_NORMS[form](g, g.input("x", [4, 4, 4]))
    check(g.model(y), {"x": g.random(4, 4, 4)})


@pytest.mark.parametrize("shape", [(), (1,), (4, 1), (4, 4), (1, 1, 1, 4)])
def test_a_gain_of_another_shape(g, shape):
    x = g.input("x", ["n", 4, 4])
    y = g.Mul(g.Div(x, root_mean_square(g, x)), g.random(*shape))
    assert "rms_norm" in computing_ops(check(g.model(y), *batches(g, 4, 4)))


def test_a_gain_whose_size_is_open_may_broadcast_either_way(g):
    x = g.input("x", ["n", "size"])
    y = g.Mul(g.Div(x, root_mean_square(g, x)), g.input("gain", ["size"]))
    sizes = [(5, 5), (5, 1), (1, 5)]
    check(g.model(y), *({"x": g.random(2, own), "gain": g.random(other)} for own, other in sizes))


def test_the_parts_of_rms_norm_as_outputs(g):
    x = g.input("x", ["n", 8])
    root = root_mean_square(g, x)
    normed = g.Div(x, root)
    check(
        g.model(g.Mul(normed, g.random(8)), normed, root),
        *batches(g, 8),
        baseline=reference_results,
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 4e-3), (np.float64, 1e-12)])
def test_other_types(g, dtype, tolerance):
    x = g.input("x", ["n", 8], dtype)
    gain, cos, sin = g.random(3, 8).astype(dtype)
    normed = g.Mul(g.Div(x, root_mean_square(g, x, epsilon=dtype(0.125))), gain)
    rotated = rotate(g, normed, cos, sin)
    y = g.Mul(g.Mul(rotated, g.Sigmoid(rotated)), x)
    inputs = {"x": g.random(3, 8).astype(dtype)}
    model = check(g.model(y), inputs, tolerance=tolerance, baseline=reference_results)
    # In float64, only the parts have tuned kernels.
    is_fused = {"rms_norm", "rope"} <= set(computing_ops(model))
    assert is_fused == (dtype != np.float64)
    assert "reference" not in [step.kernel for step in model.steps()]


def test_a_norm_in_float32_between_16_bit_floats(g):
    x = g.Cast(g.input("x", ["n", 8], np.float16), to=TensorProto.FLOAT)
    normed = g.Cast(g.Div(x, root_mean_square(g, x)), to=TensorProto.FLOAT16)
    y = g.Mul(normed, g.random(8).astype(np.float16))
    check(g.model(y), {"x": (300 * g.random(3, 8)).astype(np.float16)}, tolerance=2e-3)


def part(g, x, start, end, axis=-1, step=1):
    return g.Slice(x, [start], [end], [axis], [step])


HALVES = {
    "slices": lambda g, x: (part(g, x, 0, 4), part(g, x, 4, END)),
    "from the end": lambda g, x: (part(g, x, -8, -4), part(g, x, -4, 8)),
    "split": lambda g, x: g.Split(x, axis=-1, num_outputs=2, outputs=2),
    "split by sizes": lambda g, x: g.Split(x, [4, 4], axis=-1, outputs=2),
}
NEAR_HALVES = {
    "swapped": lambda g, x: (part(g, x, 4, 8), part(g, x, 0, 4)),
    "uneven": lambda g, x: (part(g, x, 0, 3), part(g, x, 3, 8)),
    "split unevenly": lambda g, x: g.Split(x, [5, 3], axis=-1, outputs=2),
    "one twice": lambda g, x: (part(g, x, 0, 4), part(g, x, 0, 4)),
    "shifted": lambda g, x: (part(g, x, 1, 5), part(g, x, 4, 8)),
    "even and odd": lambda g, x: (part(g, x, 0, 8, step=2), part(g, x, 1, 8, step=2)),
    "even and second": lambda g, x: (part(g, x, 0, 8, step=2), part(g, x, 4, 8)),
    "backwards": lambda g, x: (part(g, x, 0, 4), part(g, x, 4, 0, step=-1)),
    "of another": lambda g, x: (part(g, x, 0, 4), part(g, g.Relu(x), 4, 8)),
    "flipped too": lambda g, x: (
        part(g, x, 0, 4),
        g.Slice(x, [4, -1], [8, -END], [-1, -2], [1, -1]),
    ),
}


def rotate(g, x, cos, sin, halves=HALVES["slices"], axis=-1):
    first, second = halves(g, x)
    return g.Add(g.Mul(g.Concat(g.Neg(second), first, axis=axis), sin), g.Mul(cos, x))


@pytest.mark.parametrize("halves", HALVES)
def test_rope(g, halves):
    y = rotate(g, g.input("x", ["n", 3, 8]), g.random(3, 8), g.random(3, 8), HALVES[halves])
    assert computing_ops(check(g.model(y), *batches(g, 3, 8))) == ["rope"]


@pytest.mark.parametrize("halves", NEAR_HALVES)
def test_what_only_looks_like_rope(g, halves):
    y = rotate(g, g.input("x", ["n", 8, 8]), g.random(8), g.random(8), NEAR_HALVES[halves])
    assert "rope" not in computing_ops(check(g.model(y), *batches(g, 8, 8)))


def test_a_rotation_along_another_axis(g):
    def halves(g, x):
        return part(g, x, 0, 4, axis=1), part(g, x, 4, 8, axis=1)

    y = rotate(g, g.input("x", ["n", 8, 8]), g.random(8, 8), g.random(8, 8), halves, axis=1)
    check(g.model(y), *batches(g, 8, 8))


@pytest.mark.parametrize("cos", [(8,), (3, 1), (), (5, 1, 1, 8)])
@pytest.mark.parametrize("sin", [(3, 8), (1,), (4, 1, 1, 1, 8)])
def test_tables_that_broadcast(g, cos, sin):
    y = rotate(g, g.input("x", ["n", 1, 8]), g.random(*cos), g.random(*sin))
    check(g.model(y), *batches(g, 1, 8))


@pytest.mark.parametrize("size", [2, 6, 34, 130])
def test_rope_of_any_size_and_strides(g, size):
    x, cos, sin = (g.input(name, ["n", "m", size]) for name in ("x", "cos", "sin"))
    y = rotate(g, x, cos, sin, HALVES["split"])
    inputs = {"x": g.random(size, 3, 2).T, "cos": g.random(1, 3, 2 * size)[..., ::2]}
    inputs["sin"] = g.random(2, 1, size)[..., ::-1]
    assert computing_ops(check(g.model(y), inputs)) == ["rope"]


def test_the_parts_of_rope_as_outputs(g):
    rotate(g, g.input("x", ["n", 8]), g.random(8), g.random(8))
    check(g.model(*(node.output[0] for node in g.nodes)), *batches(g, 8))


@pytest.mark.parametrize("gate", [(3, 5), (1, 5), (3, 1), (1, 1), (0, 1)])
@pytest.mark.parametrize("up", [(3, 5), (1, 5), (1, 1)])
def test_swiglu_broadcasts(g, gate, up):
    a, b = g.input("gate", ["n", "m"]), g.input("up", ["n", "m"])
    y = g.Mul(b, g.Mul(g.Sigmoid(a), a))
    inputs = {"gate": 20 * g.random(*gate), "up": g.random(min(up[0], gate[0] or 1), up[1])}
    assert computing_ops(check(g.model(y), inputs)) == ["swiglu"]


def test_a_gate_that_is_an_output_too(g):
    x = g.input("x", ["n", 8])
    gate = g.Mul(x, g.Sigmoid(x))
    check(g.model(g.Mul(gate, g.Neg(x)), gate, g.Mul(gate, gate)), *batches(g, 8))


def sizes(g, x, *entries):
    """A text is an axis of `x`."""
    parts = [
        g.Shape(x, start=int(entry), end=int(entry) + 1) if isinstance(entry, str) else [entry]
        for entry in entries
    ]
    return g.Concat(*parts, axis=0)


def repeated(g, x, source=None, axis=2, heads=2):
    """Six heads. Axis 2 repeats each of `heads`, and axis 1 tiles them."""
    source, copies = source or x, 6 // heads
    middle = (heads, copies) if axis == 2 else (copies, heads)
    expanded = g.Expand(g.Unsqueeze(x, [axis]), sizes(g, source, "0", *middle, "2", 4))
    return g.Reshape(expanded, sizes(g, source, "0", 6, "2", 4))


def swapped(g, x):
    return g.Transpose(x, perm=[0, 1, 3, 2])


def swapped_in_three_axes(g, x):
    merged = g.Transpose(g.Reshape(x, sizes(g, x, -1, "2", 4)), perm=[0, 2, 1])
    return g.Reshape(merged, sizes(g, x, "0", "1", 4, "2"))


def attention_inputs(g, value_heads=2):
    g.input("q", ["n", 6, "length", 4])
    g.input("k", ["n", 2, "total", 4])
    g.input("v", ["n", value_heads, "total", 4])
    return [
        {
            "q": g.random(batch, 6, length, 4),
            "k": g.random(batch, 2, total, 4),
            "v": g.random(batch, value_heads, total, 4),
        }
        for batch, length, total in [(2, 3, 5), (1, 1, 9), (1, 1, 1), (1, 0, 2)]
    ]


def attend(g, swapped_keys, values, bias=None):
    scores = g.Mul(g.MatMul("q", swapped_keys), 0.5)
    return g.MatMul(g.Softmax(scores if bias is None else g.Add(scores, bias)), values)


@pytest.mark.parametrize("swap", [swapped, swapped_in_three_axes])
@pytest.mark.parametrize("source", [None, "k"])
def test_repeated_heads_are_not_copied(g, swap, source):
    runs = attention_inputs(g)
    y = attend(g, swap(g, repeated(g, "k", source)), repeated(g, "v", source))
    model = check(g.model(y), *runs)
    assert computing_ops(model, runs[0]) == ["attention"]


@pytest.mark.parametrize(("key_axis", "value_axis"), [(1, 1), (1, 2), (2, 1)])
def test_tiled_heads(g, key_axis, value_axis):
    runs = attention_inputs(g)
    keys, values = repeated(g, "k", axis=key_axis), repeated(g, "v", axis=value_axis)
    check(g.model(attend(g, swapped(g, keys), values)), *runs)


@pytest.mark.parametrize("heads", [1, 3, 6])
def test_values_in_other_groups_than_the_keys(g, heads):
    runs = attention_inputs(g, heads)
    y = attend(g, swapped(g, repeated(g, "k")), repeated(g, "v", heads=heads))
    check(g.model(y), *runs)


@pytest.mark.parametrize("bias", [(6, 1, 1), (2, 1, 6, 1, 1)])
def test_repeated_heads_with_a_bias_and_as_outputs(g, bias):
    runs = attention_inputs(g)
    keys, values = repeated(g, "k"), repeated(g, "v")
    y = attend(
        g,
        swapped(g, keys),
        values,
        g.Mul(g.random(*bias), g.Slice(g.ReduceSum(swapped(g, "k"), [1, 2]), [0], [1], [0])),
    )
    check(g.model(y, keys, g.Shape(values)), *runs)


@pytest.mark.parametrize("query", [(2, 1, 3, 4), (1, 6, 3, 4), (3, 4), (5, 1, 6, 3, 4)])
def test_a_query_that_broadcasts_over_repeated_heads(g, query):
    inputs = attention_inputs(g)[0] | {"q": g.random(*query)}
    del g.inputs[0]
    g.input("q", [f"q{axis}" for axis in range(len(query))])
    check(g.model(attend(g, swapped(g, repeated(g, "k")), repeated(g, "v"))), inputs)


@pytest.mark.parametrize("shape", [(1, 2, 5, 4), (2, 2, 1, 4)])
def test_an_expand_that_repeats_more_than_heads(g, shape):
    inputs = attention_inputs(g)[0] | {"v": g.random(*shape)}
    check(g.model(attend(g, swapped(g, repeated(g, "k")), repeated(g, "v", "k"))), inputs)


@pytest.mark.parametrize(
    ("merged", "split"),
    [([-1, 4, 5], [3, 2, 5, 4]), ([-1, 5, 4], [2, 3, 5, 4]), ([-1, 4, 5], [2, 3, 4, 5])],
)
def test_what_only_looks_like_a_swap_of_the_last_axes(g, merged, split):
    x = g.input("x", [2, 3, 4, 5])
    y = g.Reshape(g.Transpose(g.Reshape(x, merged), perm=[0, 2, 1]), split)
    check(g.model(y), {"x": g.random(2, 3, 4, 5)})


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1), (3,)])
def test_a_mask_that_is_cut_twice(g, shape):
    mask = g.Greater(g.input("x", ["n", 6]), 0.0)
    kept, hidden = g.random(*shape), np.float32(-np.inf)
    outputs = [g.Where(part(g, mask, start, start + 3, axis=1), kept, hidden) for start in (0, 2)]
    check(g.model(*outputs), *batches(g, 6))


def test_axes_of_one_name_may_differ(g):
    x, y = g.input("x", ["n", 3]), g.input("y", ["n", 3])
    outputs = [g.Shape(value) for value in (g.Relu(y), g.Add(x, y), g.Concat(x, y, axis=0))]
    counts = [(2, 2), (1, 4), (4, 1), (1, 0), (0, 1)]
    check(g.model(*outputs), *({"x": g.random(a, 3), "y": g.random(b, 3)} for a, b in counts))


def test_a_zero_in_a_reshape_keeps_its_meaning(g):
    x, y = g.input("x", ["n", "m"]), g.input("y", ["a", "b"])
    reshaped = g.Reshape(x, g.Shape(y))
    shapes = [(3, 2), (0, 3), (0, 0)]
    runs = [{"x": g.random(2, 3), "y": g.random(*shape)} for shape in shapes]
    check(g.model(g.Shape(reshaped), g.Expand(1.0, g.Shape(reshaped))), *runs)


def test_keys_and_values_of_different_lengths_are_refused(g):
    inputs = attention_inputs(g)[0] | {"v": g.random(2, 2, 4, 4)}
    y = attend(g, swapped(g, repeated(g, "k")), repeated(g, "v"))
    assert_fails(lambda: infini.load(g.model(y)).run(inputs))
