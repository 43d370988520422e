"""What vision and speech models need besides convolutions stays on "cuda"."""

import infini
import ml_dtypes
import numpy as np
import pytest
from graphs import Graph, assert_close, assert_fails, baseline_results
from on_cuda import kernels, load

generator = np.random.default_rng(0)


def normal(*shape):
    return generator.standard_normal(shape, np.float32)


def node(op, *inputs, fed=1, outputs=1, **attributes):
    """The first `fed` arrays are inputs, and the rest weights."""
    g, arrays = Graph(), {f"x{index}": array for index, array in enumerate(inputs[:fed])}
    names = [g.input(name, array.shape, array.dtype) for name, array in arrays.items()]
    results = getattr(g, op)(*names, *inputs[fed:], outputs=outputs, **attributes)
    return g.model(*([results] if outputs == 1 else results)), arrays


def on_the_cpu(proto, inputs):
    """For what ONNX Runtime lacks, or leaves open."""
    return [*infini.load(proto, optimize=False).run(inputs).values()]


def check(kernel, proto, inputs, baseline=baseline_results, tolerance=1e-5):
    model = load(proto)
    assert f"{kernel}.cuda" in kernels(model, inputs)
    for _ in range(3):  # The last is a replay.
        assert_close([*model.run(inputs).values()], baseline(proto, inputs), tolerance)


@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, coordinates):
    settings = {"mode": mode, "coordinate_transformation_mode": coordinates}
    x = normal(2, 5, 8, 10)
    check("resize", *node("Resize", x, "", np.float32([1, 1, 2, 0.5]), **settings))
    check("resize", *node("Resize", x, "", "", np.array([2, 5, 5, 17]), **settings))


def test_resize_that_crops_smooths_or_moves_integers():
    x, sizes = normal(1, 3, 9, 11), np.array([1, 3, 4, 5])
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    region = np.float32([0, 0, -0.2, 0.1, 1, 1, 0.8, 1.3])
    check("resize", *node("Resize", x, region, "", sizes, mode="linear", **crop))
    check("resize", *node("Resize", x, "", "", sizes, mode="linear", antialias=1))
    check("resize", *node("Resize", (x * 9).astype(np.int8), "", "", sizes))


@pytest.mark.parametrize(
    ("image", "weight", "settings"),
    [
        ((2, 6, 9), (6, 5, 4), {"strides": [3], "pads": [2, 1]}),
        ((2, 6, 5, 4), (6, 2, 3, 2), {"strides": [2, 2], "dilations": [2, 1], "group": 3}),
        ((1, 4, 5, 4), (4, 3, 3, 3), {"strides": [2, 3], "output_padding": [1, 2]}),
        ((1, 2, 3, 4, 3), (2, 3, 2, 2, 2), {"strides": [2, 1, 2]}),
    ],
)
def test_conv_transpose(image, weight, settings):
    bias = normal(weight[1] * settings.get("group", 1))
    check("overlap", *node("ConvTranspose", normal(*image), normal(*weight), bias, **settings))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding):
    for axes in (1, 2, 3):
        x, grid = normal(2, 11, *[5, 6, 4][:axes]), normal(2, *[7, 3, 2][:axes], axes)
        grid.flat[:3] = np.nan, np.inf, -1e30
        settings = {"mode": mode, "padding_mode": padding, "align_corners": axes % 2}
        check("sampler", *node("GridSample", x, grid, fed=2, **settings), on_the_cpu)
    x, grid = normal(2, 3, 5, 6), np.tanh(normal(2, 4, 4, 2))
    check("sampler", *node("GridSample", x, grid, fed=2, mode=mode, padding_mode=padding))


@pytest.mark.parametrize("settings", [{}, {"sampling_ratio": 2}, {"mode": "max"}])
def test_regions(settings):
    x, images = normal(2, 5, 12, 9), np.array([1, 0, 1])
    regions = np.float32([[0, 0, 17, 23], [3, 5, 9, 8], [-4, 10, 30, 21]])
    size = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    proto, inputs = node("RoiAlign", x, regions, images, fed=3, **size, **settings)
    check("sampler", proto, inputs, on_the_cpu if "mode" in settings else baseline_results)
    assert_fails(lambda: load(proto).run(inputs | {"x2": images * 2}), "is of image 2")
    assert_fails(lambda: load(proto).run(inputs | {"x1": regions + np.inf}), "must be finite")
    listed = np.concatenate([images[:, None], abs(regions)], 1, dtype=np.float32)
    check("sampler", *node("MaxRoiPool", x, listed, fed=2, pooled_shape=[2, 3], spatial_scale=0.5))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, bool])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters_apply_updates_in_their_order(reduction, dtype):
    def values(*shape):
        return np.where(normal(*shape) < -1.5, 0, 1 + normal(*shape) / 4).astype(dtype)

    def check_exactly(op, indices, updates, **more):
        operands = values(6, 7, 5), indices, updates
        proto, inputs = node(op, *operands, fed=3, reduction=reduction, **more)
        is_rounded = dtype == np.float16 and reduction in ("add", "mul")  # Not so on the CPU.
        check("scatter", proto, inputs, on_the_cpu, tolerance=1e-2 if is_rounded else 0)
        assert_fails(lambda: load(proto).run(inputs | {"x1": indices + 50}), "out of range")

    for axis, shape in [(0, (40, 7, 5)), (1, (3, 90, 2)), (-1, (6, 7, 1))]:
        check_exactly(
            "ScatterElements", generator.integers(-5, 5, shape), values(*shape), axis=axis
        )
    for depth in (1, 2, 3):
        updates = values(4, 25, *(6, 7, 5)[depth:])
        check_exactly("ScatterND", generator.integers(-5, 5, (4, 25, depth)), updates)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "settings"),
    [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {})],
)
def test_recurrent_layers(op, gates, settings, direction):
    size, count = 9, 1 + (direction == "bidirectional")
    weights = [normal(count, gates * size, width) / 3 for width in (5, size)]
    states = [normal(count, 3, size) for _ in range(1 + (op == "LSTM"))]
    operands = normal(6, 3, 5), *weights, normal(count, 2 * gates * size), np.int32([6, 2, 4])
    settings = settings | {"hidden_size": size, "direction": direction}
    check("recurrent", *node(op, *operands, *states, outputs=1 + len(states), **settings))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_fused_program_changes_no_bit(dtype):
    g = Graph(22)
    shapes = [(3, 5, 7), (7,), (5, 1), (3, 1, 7), (3, 5, 7), (1,), (3, 1, 1)]
    inputs = {f"x{index}": normal(*shape).astype(dtype) for index, shape in enumerate(shapes)}
    inputs["x0"].flat[:4] = np.nan, np.inf, -np.inf, -0.0
    x, *others = (g.input(name, array.shape, dtype) for name, array in inputs.items())
    y = g.Where(g.Or(g.IsNaN(x), g.Not(g.Less(x, others[0]))), others[1], g.Tanh(x))
    for op, other in zip(["Add", "Div", "Max", "Sub"], others[2:] + others[:1], strict=False):
        y = getattr(g, op)(g.Mul(y, np.array(1.3, dtype)), other)
    turned = g.Transpose(g.Sqrt(g.Abs(g.Neg(g.Transpose(x)))))
    proto = g.model(g.Mul(y, x), turned, g.Greater(g.Exp(x), others[0]))
    fused, plain = load(proto), load(proto, optimize=False)
    assert [step.kernel for step in fused.steps(inputs)].count("program.cuda") >= 3
    for actual, expected in zip(*(m.run(inputs).values() for m in (fused, plain)), strict=True):
        np.testing.assert_array_equal(actual.view(np.uint8), expected.view(np.uint8))


@pytest.mark.parametrize("op", ["RandomNormalLike", "RandomUniformLike"])
def test_random_numbers_are_the_cpus_and_new_in_each_replay(g, op):
    x = g.input("x", [5, 70])
    proto, inputs = g.model(g.Neg(g.Add(getattr(g, op)(x, seed=3.0), x))), {"x": normal(5, 70)}
    model, on_host = load(proto), infini.load(proto)
    for _ in range(4):
        assert_close([*model.run(inputs).values()], [*on_host.run(inputs).values()])
    assert "random.cuda" in kernels(model, inputs)
