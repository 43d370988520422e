"""Each rule fires where it should, and leaves alone what only looks like its pattern."""

import math

import infini
import numpy as np
import pytest
from graphs import Graph, check, computing_ops


def batch_norm(g, x, channels):
    scale, shift, mean = (g.random(channels) for _ in range(3))
    return g.BatchNormalization(x, scale, shift, mean, g.random(channels) ** 2 + 0.1, epsilon=0.01)


def test_conv_takes_batch_norm_residual_and_activation(g):
    x = g.input("x", ["n", 4, "h", "w"])
    main = g.Conv(x, g.random(6, 2, 3, 3), g.random(6), group=2, pads=[1] * 4, strides=[2, 2])
    shortcut = g.Conv(x, g.random(6, 4, 1, 1), strides=[2, 2])
    y = g.Clip(g.Add(batch_norm(g, main, 6), batch_norm(g, shortcut, 6)), 0.0, 6.0)
    model = check(g.model(y), {"x": g.random(2, 4, 7, 8)}, {"x": g.random(1, 4, 1, 2)})
    assert computing_ops(model) == ["conv", "conv"]
    covered = [node.split()[0] for node in model.steps()[-1].nodes]
    assert covered == ["Conv", "BatchNormalization", "Add", "Clip"]


def test_folding_leaves_shared_weights_alone(g):
    x, weight = g.input("x", [1, 3, 5, 5]), g.constant(g.random(4, 3, 3, 3))
    outputs = batch_norm(g, g.Conv(x, weight), 4), g.Conv(x, weight, strides=[2, 2])
    model = check(g.model(*outputs), {"x": g.random(1, 3, 5, 5)})
    assert computing_ops(model) == ["conv", "conv"]


@pytest.mark.parametrize("op", ["Add", "Mul"])
@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 1, 1), (2, 4, 1, 1), (1, 1, 4, 1, 1), ()])
def test_only_a_per_channel_constant_is_folded_into_conv(g, op, shape):
    y = getattr(g, op)(g.Conv(g.input("x", [1, 4, 4, 4]), g.random(4, 4, 1, 1)), g.random(*shape))
    model = check(g.model(y), {"x": g.random(1, 4, 4, 4)})
    assert (computing_ops(model) == ["conv"]) == (shape in [(4, 1, 1), ()])


@pytest.mark.parametrize(("weight", "scale"), [(1.0, math.inf), (1e20, 1e20)])
def test_a_scale_that_overflows_the_weights_is_not_folded(g, weight, scale):
    y = g.Mul(g.Conv(g.input("x", [1, 2, 1, 2]), np.full((1, 2, 1, 1), weight, np.float32)), scale)
    x = np.array([[[[0, -1e-20]], [[0, 2e-20]]]], np.float32)
    assert computing_ops(check(g.model(y), {"x": x})) == ["conv"]  # It scales its result.


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("activation", ["Sqrt", "Floor", "Relu"])
def test_a_fused_scale_and_shift_round_like_the_graph(g, dtype, activation):
    x, scale = (g.random(500).astype(dtype) for _ in range(2))
    y = getattr(g, activation)(g.Add(g.Mul(g.input("x", [500], dtype), scale), -(x * scale)))
    fused, plain = (infini.load(g.model(y), optimize=on).run({"x": x})[y] for on in (True, False))
    np.testing.assert_array_equal(fused, plain)
    assert dtype is np.float16 or not fused.any()  # A float16 product is not rounded.


@pytest.mark.parametrize("shape", [(1, 1, 6), ("n", 1, 6), (1, 6)])
def test_a_matmul_is_not_repeated_to_meet_a_larger_addend(g, shape):
    y = g.Add(g.input("h", ["n", "length", 4]), g.MatMul(g.input("c", shape), g.random(6, 4)))
    inputs = {"h": g.random(1, 9, 4), "c": g.random(*(1 if s == "n" else s for s in shape))}
    assert computing_ops(check(g.model(y), inputs)) == ["matmul", "add"]


def test_a_value_that_is_still_needed_is_not_swallowed(g):
    product = g.MatMul(g.input("x", [3, 4]), g.random(4, 5))
    biased = g.Add(product, g.random(5))
    model = check(g.model(biased, g.Sub(g.Relu(biased), biased)), {"x": g.random(3, 4)})
    assert computing_ops(model) == ["matmul", "fused_elementwise"]


def test_what_is_added_behind_a_fused_activation_is_no_bias(g):
    x = g.input("x", [3, 4])
    y = g.Tanh(g.Relu(g.Add(g.Add(g.Relu(g.MatMul(x, g.random(4, 4))), g.random(4)), x)))
    assert computing_ops(check(g.model(y), {"x": g.random(3, 4)})) == ["matmul"]


def test_a_fused_residual_may_turn_out_to_broadcast_either_way(g):
    x, residual = g.input("x", ["n", "m", 4]), g.input("r", ["n", "m", 5])
    y = g.Gelu(g.Add(residual, g.Add(g.random(1, 5), g.MatMul(x, g.random(4, 5)))))
    sizes = [((2, 3), (2, 3)), ((1, 3), (2, 1)), ((2, 1), (1, 3))]
    runs = [{"x": g.random(*a, 4), "r": g.random(*b, 5)} for a, b in sizes]
    assert computing_ops(check(g.model(y), *runs)) == ["matmul"]


def test_equal_names_do_not_make_conv_sizes_equal(g):
    x, other = g.input("x", ["n", 2, "h", "w"]), g.input("r", ["n", 2, "h", "w"])
    y = g.Add(g.Conv(x, g.random(2, 2, 1, 1)), other)
    check(g.model(y), {"x": g.random(1, 2, 1, 1), "r": g.random(3, 2, 4, 5)})


def test_a_large_bias_does_not_round_the_products_away(g):
    y = g.Add(g.MatMul(g.input("x", [1, 700]), np.full((700, 2), 0.25, np.float32)), 2.0**24)
    model = check(g.model(y), {"x": np.ones((1, 700), np.float32)}, tolerance=1e-7)
    assert computing_ops(model) == ["matmul"]


GELU_SPELLINGS = {
    "half last": lambda g, x, gate: g.Mul(g.Mul(x, gate), 0.5),
    "half on x": lambda g, x, gate: g.Mul(gate, g.Mul(0.5, x)),
    "half on gate": lambda g, x, gate: g.Mul(x, g.Mul(gate, 0.5)),
}


@pytest.mark.parametrize("spelling", GELU_SPELLINGS)
@pytest.mark.parametrize(
    ("scale", "one", "is_gelu"),
    [
        (("Div", math.sqrt(2)), 1.0, True),
        (("Mul", math.sqrt(0.5)), 1.0, True),
        (("Div", 1.414), 1.0, False),
        (("Div", math.sqrt(2)), 1.01, False),
        (("Div", math.sqrt(2)), np.ones((1, 1, 1), np.float32), False),
    ],
)
def test_gelu(g, spelling, scale, one, is_gelu):
    x = g.input("x", ["n", 9])
    gate = g.Add(g.Erf(getattr(g, scale[0])(x, scale[1])), one)
    model = check(g.model(GELU_SPELLINGS[spelling](g, x, gate)), {"x": 3 * g.random(4, 9)})
    assert (computing_ops(model) == ["gelu"]) == is_gelu


@pytest.mark.parametrize(
    ("mean_axes", "variance_axes", "power", "weight_shape", "expected"),
    [
        ([-1], [2], 2.0, (4,), ["layer_norm"]),
        ([1, 2], [-1, -2], 2.0, (4, 4), ["layer_norm"]),
        ([-1], [-1], 2.0, (4, 1), ["layer_norm", "multiply_add"]),
        ([1], [1], 2.0, (4,), None),
        ([-1], [1, 2], 2.0, (4,), None),
        ([-1], [-1], 4.0, (4,), None),
    ],
)
def test_layer_norm(mean_axes, variance_axes, power, weight_shape, expected):
    g = Graph(opset=11)
    x = g.input("x", ["n", 4, 4])
    centred = g.Sub(x, g.ReduceMean(x, axes=mean_axes))
    variance = g.ReduceMean(g.Pow(centred, power), axes=variance_axes)
    normed = g.Div(centred, g.Sqrt(g.Add(variance, 0.01)))
    y = g.Add(g.Mul(normed, g.random(*weight_shape)), g.random(*weight_shape))
    ops = computing_ops(check(g.model(y), {"x": g.random(3, 4, 4)}))
    assert ops == expected if expected else "layer_norm" not in ops


def test_silu_needs_the_same_value_twice(g):
    x, y = g.input("x", [5]), g.input("y", [5])
    outputs = g.Mul(g.Sigmoid(x), x), g.Mul(g.Sigmoid(x), y)
    model = check(g.model(*outputs), {"x": g.random(5), "y": g.random(5)})
    assert computing_ops(model) == ["silu", "fused_elementwise"]


@pytest.mark.parametrize("masked", [-np.inf, np.finfo(np.float32).min, -1e4])
def test_masked_attention_rows_keep_the_graphs_arithmetic(g, masked):
    scores = g.MatMul(g.input("q", [2, 3, 4]), g.Transpose(g.input("k", [2, 3, 4]), perm=[0, 2, 1]))
    weights = g.Softmax(g.Add(scores, g.input("mask", [3, 3])))
    mask = np.array([[masked] * 3, [masked, 0, 0], [0, 0, masked]], np.float32)
    inputs = {"q": g.random(2, 3, 4), "k": g.random(2, 3, 4), "mask": mask}
    model = check(g.model(weights, g.Where(g.IsNaN(weights), 0.0, weights)), inputs, tolerance=1e-3)
    assert computing_ops(model) == ["matmul", "softmax", "replace_nan"]


def test_constants_and_static_shape_chains_fold(g):
    x = g.input("x", ["n", 6])
    width = g.Gather(g.Shape(x), np.array([1]))
    target = g.Concat(np.array([-1]), g.Div(width, np.array([2])), axis=0)
    y = g.MatMul(g.Reshape(x, target), g.Transpose(g.Exp(g.random(5, 3))))
    model = check(g.model(y), {"x": g.random(2, 6)})
    assert [step.op for step in model.steps()] == ["reshape", "matmul"]
    assert model.outputs[0].shape == (None, 5)


def conv_kernels(model):
    return [step.kernel.partition(".")[0] for step in model.steps() if step.op == "conv"]


FOR_SMALL_IMAGES = "winograd4_small" if infini.cpu_instruction_set() == "avx512" else "winograd2"


@pytest.mark.parametrize(
    ("size", "kernel"), [(16, "winograd4"), (7, FOR_SMALL_IMAGES), (3, "gemm"), ("n", "winograd4")]
)
def test_winograd_is_chosen_by_size_and_only_when_optimising(g, size, kernel):
    x = g.input("x", [1, 16, size, size])
    proto = g.model(g.Relu(g.Add(g.Conv(x, g.random(16, 16, 3, 3), pads=[1] * 4), x)))
    sizes = [1, 5, 21] if size == "n" else [size]
    assert conv_kernels(check(proto, *({"x": g.random(1, 16, n, n)} for n in sizes))) == [kernel]
    assert conv_kernels(infini.load(proto, optimize=False)) == ["gemm"]


def test_winograd_on_small_images_serves_any_batch(g):
    proto = g.model(g.Conv(g.input("x", ["n", 40, 8, 7]), g.random(70, 40, 3, 3), pads=[1] * 4))
    model = check(proto, *({"x": g.random(batch, 40, 8, 7)} for batch in (1, 3, 17, 0, 37)))
    assert conv_kernels(model) == [FOR_SMALL_IMAGES]


@pytest.mark.parametrize("kind", ["counts", "averages", "negative", "differences"])
def test_filters_that_are_not_learnt_keep_exact_zeros(g, kind):
    shape = (16, 16, 3, 3)
    weight = {
        "counts": np.ones(shape),
        "averages": np.abs(g.random(*shape)),
        "negative": -np.abs(g.random(*shape)),
        "differences": g.rng.integers(-2, 3, shape),
    }[kind].astype(np.float32)
    x = g.random(1, 16, 20, 20)
    x[:, :, 5:, 6:] = 0
    y = g.Conv(g.input("x", x.shape), weight)
    assert not check(g.model(y), {"x": x}).run({"x": x})[y][:, :, 5:, 6:].any()


def test_integer_convolutions_keep_the_direct_form(g):
    x, weight = (
        g.rng.integers(0, 256, shape, np.uint8) for shape in [(1, 16, 18, 18), (16, 16, 3, 3)]
    )
    y = g.ConvInteger(g.input("x", x.shape, x.dtype), weight)
    assert not any("winograd" in kernel for kernel in conv_kernels(check(g.model(y), {"x": x})))


@pytest.mark.parametrize("scaled", ["scores", "operands", "not"])
@pytest.mark.parametrize("has_mask", [False, True])
def test_fused_attention_broadcasts_like_the_graph(g, scaled, has_mask):
    query, key, value, mask = (g.input(name, [None] * 4) for name in "qkvm")
    key = g.Transpose(key, perm=[0, 1, 3, 2])
    scores = g.MatMul(
        *((g.Mul(query, 0.5), g.Mul(0.7, key)) if scaled == "operands" else (query, key))
    )
    scores = g.Div(scores, 3.0) if scaled == "scores" else scores
    proto = g.model(g.MatMul(g.Softmax(g.Add(mask, scores) if has_mask else scores), value))
    shapes = [
        [(2, 3, 70, 8), (2, 3, 90, 8), (2, 3, 90, 5), (2, 1, 1, 90)],
        [(1, 3, 1, 8), (2, 1, 9, 8), (1, 1, 9, 5), (1, 3, 6, 9)],
        [(1, 1, 250, 4), (1, 1, 1 if has_mask else 7, 4), (3, 2, 7, 4), (1, 1, 250, 7)],
    ]
    runs = [{name: g.random(*s) for name, s in zip("qkvm", run, strict=True)} for run in shapes]
    model = check(proto, *runs)
    assert computing_ops(model) == ["attention"]
    assert all(step.fallback == "" for step in model.steps())


def test_the_heads_of_fused_attention_split_and_merge_without_a_copy(g):
    x = g.input("x", ["n", "length", 12])

    def heads(order):
        return g.Transpose(
            g.Reshape(g.MatMul(x, g.random(12, 12) / 3), np.array([0, 0, 3, 4])), perm=order
        )

    y = g.MatMul(g.Softmax(g.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))), heads([0, 2, 1, 3]))
    y = g.MatMul(
        g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), np.array([0, 0, 12])), g.random(12, 12)
    )
    inputs = {"x": g.random(2, 9, 12)}
    assert "copy" not in computing_ops(check(g.model(y), inputs), inputs)


@pytest.mark.parametrize("cube", [lambda g, x: g.Pow(x, 3.0), lambda g, x: g.Mul(x, g.Mul(x, x))])
@pytest.mark.parametrize("factor", [0.044715, 0.045])
def test_gelu_by_tanh(g, cube, factor):
    x = g.input("x", ["n"])
    inner = g.Mul(g.Add(x, g.Mul(cube(g, x), factor)), (2 / np.pi) ** 0.5)
    model = check(g.model(g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1.0))), {"x": g.random(99) * 3})
    assert (computing_ops(model) == ["gelu_tanh"]) == (factor == 0.044715)


def test_only_nodes_that_are_the_same_are_merged(g):
    x = g.input("x", ["n", 2])
    outputs = [g.Add(x, constant) for constant in (1.0, 1.0, 2.0, np.ones((1, 1, 1), "f"))]
    outputs += [g.Softmax(x, axis=axis) for axis in (0, 0, 1)]
    model = check(g.model(*outputs), {"x": g.random(2, 2)})
    assert computing_ops(model) == ["add"] * 3 + ["softmax"] * 2
    draws = infini.load(g.model(*(g.RandomUniformLike(x) for _ in range(2)))).run(
        {"x": g.random(9, 2)}
    )
    assert not np.array_equal(*draws.values())


@pytest.mark.parametrize(("batch", "size", "moves"), [(1, 12, True), (2, 12, False), (1, 2, False)])
def test_a_gate_moves_to_the_weights_where_those_are_fewer(g, batch, size, moves):
    x = g.input("x", [batch, 6, size, size])
    gated = g.Mul(g.Sigmoid(g.GlobalAveragePool(x)), x)
    y = g.Relu(g.Conv(gated, g.random(5, 6, 1, 1), g.random(5)))
    inputs = {"x": g.random(batch, 6, size, size)}
    [product] = [step for step in check(g.model(y), inputs).steps(inputs) if step.op == "mul"]
    assert (product.result == "float32[5, 6, 1, 1]") == moves


def test_a_gate_leaves_the_weights_of_winograd_constant(g):
    x = g.input("x", [1, 16, 32, 32])
    y = g.Conv(g.Mul(g.Sigmoid(g.GlobalAveragePool(x)), x), g.random(16, 16, 3, 3))
    assert conv_kernels(check(g.model(y), {"x": g.random(1, 16, 32, 32)})) == ["winograd4"]


@pytest.mark.parametrize(
    ("size", "channels", "filters", "groups", "family"),
    [
        (7, 300, 270, 1, FOR_SMALL_IMAGES),
        (9, 300, 270, 1, "winograd2"),
        (13, 210, 170, 1, "winograd4"),
        (21, 150, 130, 2, "winograd4"),
    ],
)
def test_winograd_on_weights_too_large_to_keep_transformed(
    g, size, channels, filters, groups, family
):
    inputs = {"x": g.random(2, channels * groups, size, size)}
    x, weight = g.input("x", inputs["x"].shape), g.random(filters * groups, channels, 3, 3)
    y = g.Relu(g.Conv(x, weight, g.random(filters * groups), pads=[1] * 4, group=groups))
    kernels = [step.kernel for step in check(g.model(y), inputs, tolerance=2e-5).steps()]
    assert kernels[0].startswith(family)
