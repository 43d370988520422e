"""The corners of ONNX's operators that its own tests do not reach, on random data."""

import functools
import itertools

import infini
import numpy as np
import pytest
from graphs import (
    Fed,
    Graph,
    assert_close,
    assert_fails,
    check,
    check_node,
    computing_ops,
    reference_results,
)

RNG = np.random.default_rng(0)


def random(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def run_node(op_type, *arrays, opset=20, **attributes):
    g = Graph(opset)
    inputs = {f"x{index}": np.asarray(array) for index, array in enumerate(arrays)}
    names = [g.input(name, [None] * v.ndim, v.dtype) for name, v in inputs.items()]
    y = getattr(g, op_type)(*names, **attributes)
    return infini.load(g.model(y)).run(inputs)[y]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_by_any_amount(mode):
    for _ in range(60):
        x = random(*RNG.integers(1, 5, 3))
        pads = RNG.integers(-1, 12, (2, 3)) * (np.array(x.shape) > 2) + (np.array(x.shape) <= 2) * 3
        kept = x[
            tuple(
                slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape, pads.T, strict=True)
            )
        ]
        expected = np.pad(kept, np.maximum(pads.T, 0), mode)
        assert_close(run_node("Pad", x, pads.ravel(), mode=mode), expected, 0)


MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
FILTERS = [
    *(
        {"nearest_mode": way}
        for way in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    ),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
]


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("options", FILTERS, ids=str)
def test_resize(mapping, options):
    x = Fed(random(2, 3, 7, 8))
    options = options | {"coordinate_transformation_mode": mapping}
    for scales in ([2, 3], [0.75, 1.25], [1, 0.375]):
        check_node("Resize", x, "", np.array([1, 1, *scales], "f"), **options)
    for sizes in ([13, 4], [28, 1]):
        check_node("Resize", x, "", "", Fed([2, 3, *sizes]), **options)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_with_antialias_and_cropping(mode):
    x = Fed(random(1, 2, 17, 9))
    options = {"mode": mode, "baseline": reference_results}
    check_node("Resize", x, "", "", np.array([3, 11]), axes=[2, 3], antialias=1, **options)
    check_node("Resize", x, "", np.array([0.25], "f"), axes=[2], antialias=1, **options)
    options |= {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    region = Fed(np.array([0.1, -0.3, 0.8, 1.2], "f"))
    check_node("Resize", x, region, "", np.array([5, 9]), axes=[2, 3], **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [[1, 1, 2.5, 3], [1, 1, 0.6, 1 / 3]])
def test_resize_before_opset_11(mode, scales):
    x, scales = Fed(random(1, 2, 5, 9)), np.array(scales, "f")
    check_node("Resize", x, scales, mode=mode, opset=10)
    check_node("Resize", x, Fed(scales), mode=mode, opset=10)
    if scales.min() >= 1:
        check_node("Upsample", x, mode=mode, scales=scales.tolist(), opset=7)


def test_a_rounded_scale_picks_the_samples_that_it_stands_for():
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for scale in (1 / 3, 0.1, 0.7, 1.1):
        check_node("Resize", Fed(random(90)), "", np.array([scale], "f"), **options)


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize("padding", ["pads", "SAME_UPPER", "SAME_LOWER", "output_shape"])
def test_conv_transpose(rank, groups, padding):
    options = {"strides": [2, 3, 1][:rank], "dilations": [2, 1, 1][:rank], "group": groups}
    if padding == "pads":
        options |= {
            "pads": RNG.integers(0, 3, 2 * rank).tolist(),
            "output_padding": [1, 2, 0][:rank],
        }
    else:
        options |= {"auto_pad": padding} if "SAME" in padding else {padding: [10, 11, 5][:rank]}
    weight = random(4, 3, *[3, 4, 2][:rank])
    x = Fed(random(2, 4, *[5, 4, 6][:rank]))
    model = check_node("ConvTranspose", x, weight, random(3 * groups), **options)
    assert any(step.kernel.startswith("gemm") for step in model.steps())


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 1), (2, 4)])
def test_deformable_convolution(groups, offset_groups):
    offsets, mask = random(2, offset_groups * 12, 3, 5) * 2, random(2, offset_groups * 6, 3, 5)
    inputs = (
        Fed(random(2, 4, 6, 6)),
        random(6, 4 // groups, 3, 2),
        Fed(offsets),
        random(6),
        Fed(mask),
    )
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    check_node("DeformConv", *inputs, group=groups, offset_group=offset_groups, **options)


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample(mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    grid = random(2, 6, 5, 2) * 1.5
    if (mode, padding_mode) == ("cubic", "border"):
        grid = grid.clip(
            -0.95, 0.95
        )  # Further out, the baseline moves the point and not its samples.
    check_node("GridSample", Fed(random(2, 3, 4, 7)), Fed(grid), tolerance=1e-4, **options)
    if mode != "cubic":
        check_node("GridSample", Fed(random(1, 2, 3, 4, 5)), Fed(random(1, 3, 3, 3, 3)), **options)


def boxes(count):
    corners = RNG.uniform(-2, 14, (count, 2))
    return np.hstack([corners, corners + RNG.uniform(0, 9, (count, 2))]).astype("f")


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(opset, sampling_ratio, mode):
    inputs = Fed(random(2, 3, 9, 11)), Fed(boxes(20)), Fed(RNG.integers(0, 2, 20))
    options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.75, "mode": mode}
    check_node("RoiAlign", *inputs, opset=opset, sampling_ratio=sampling_ratio, **options)


def test_max_roi_pool():
    regions = np.hstack([RNG.integers(0, 2, (20, 1)).astype("f"), boxes(20)])
    check_node("MaxRoiPool", Fed(random(2, 3, 9, 11)), Fed(regions), pooled_shape=[2, 4])


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(("count", "limit"), [(200, 2**63 - 1), (200, 5), (200, 0), (0, 5)])
def test_non_max_suppression(centred, count, limit):
    inputs = Fed(np.abs(boxes(2 * count)).reshape(2, count, 4)), Fed(random(2, 3, count).round(1))
    thresholds = np.array([limit]), np.array([0.3], "f"), np.array([-0.5], "f")
    check_node("NonMaxSuppression", *inputs, *thresholds, center_point_box=centred)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_pooling_indices_and_unpooling(storage_order):
    g = Graph()
    x = g.Conv(g.input("x", ["n", 2, 7, 5]), g.random(3, 2, 1, 1))
    window = {"kernel_shape": [2, 3], "strides": [2, 3], "pads": [0, 1, 0, 1]}
    outputs = g.MaxPool(x, storage_order=storage_order, outputs=2, **window)
    if storage_order == 0:
        outputs.append(g.MaxUnpool(*outputs, g.Shape(x), **window))
    check(g.model(*outputs), {"x": g.random(2, 2, 7, 5)})


@pytest.mark.parametrize(
    "equation",
    [
        "ij,jk",
        "ba",
        "iji->j",
        "iii->i",
        "ab,cd,bc->da",
        "i,j->ij",
        "ij,ij->",
        "abc,cd->ad",
        ",i->i",
        "bhid,bhjd->bhij",
        "Ab,bB",
        "...ij,...jk->...ik",
        "i...j,j...->...i",
        "...i,...i",
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_einsum(equation, dtype):
    sizes = {letter: 2 + ord(letter) % 4 for letter in equation}
    ellipses = iter(["XY", "Z"])
    sizes |= {"X": 2, "Y": 1, "Z": 3}
    terms = equation.split("->")[0].split(",")
    shapes = [[sizes[c] for c in term.replace("...", next(ellipses, ""))] for term in terms]
    arrays = [(random(*shape) * 4).astype(dtype) for shape in shapes]
    expected = np.asarray(np.einsum(equation, *arrays))
    assert_close(run_node("Einsum", *arrays, equation=equation), expected)


@pytest.mark.parametrize("length", [1, 2, 7, 64, 100, 4099])
def test_fourier_transforms_of_any_length(length):
    def parts(z):
        return np.stack([z.real, z.imag], -1)

    z = RNG.standard_normal((2, 50, 3)) + 1j * RNG.standard_normal((2, 50, 3))
    for inverse, one_sided, x, expected in [
        (0, 0, parts(z), parts(np.fft.fft(z, length, 1))),
        (1, 0, parts(z), parts(np.fft.ifft(z, length, 1))),
        (0, 1, z.real[..., None], parts(np.fft.rfft(z.real, length, 1))),
        (1, 1, parts(z), np.fft.irfft(z, length, 1)[..., None]),
    ]:
        actual = run_node("DFT", x, length, 1, inverse=inverse, onesided=one_sided)
        assert_close(actual, expected, 1e-12)


def test_short_time_transform():
    check_node("STFT", Fed(random(2, 100, 1)), np.array(7), random(20), tolerance=1e-4)


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters_apply_repeated_indices_in_order(reduction):
    x = Fed(random(4, 5, 3))
    indices = Fed(RNG.integers(-5, 5, (3, 9, 2)))
    check_node("ScatterElements", x, indices, random(3, 9, 2), axis=-2, reduction=reduction)
    indices = Fed(RNG.integers(-4, 4, (2, 15, 2)))
    check_node("ScatterND", x, indices, random(2, 15, 3), reduction=reduction)


@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": 1}, {"axis": -1}])
@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(axis, is_sorted):
    x = RNG.integers(0, 2, (2, 2, 2))[np.ix_(*RNG.integers(0, 2, (3, 6)))]
    check_node("Unique", Fed(x), sorted=is_sorted, outputs=4, **axis)


@pytest.mark.parametrize("op_type", ["ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceSumSquare"])
def test_reductions_by_formula(op_type):
    for axes, keepdims in itertools.product([[0], [-1, 1], []], [0, 1]):
        check_node(op_type, Fed(random(3, 4, 5) * 200), Fed(np.array(axes, int)), keepdims=keepdims)


def test_log_sum_exp_of_infinities():
    x = np.array([[-np.inf, -np.inf], [np.inf, 1], [-np.inf, 2]], "f")
    assert run_node("ReduceLogSumExp", x, [1], keepdims=0).tolist() == [-np.inf, np.inf, 2]


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        ("ArgMax", [Fed(random(3, 700).round())], {"axis": 1, "select_last_index": 1}),
        ("ArgMin", [Fed(random(700, 3).round())], {"keepdims": 0}),
        ("CumSum", [Fed(random(3, 700)), np.array(-1)], {"reverse": 1, "exclusive": 1}),
        ("Det", [Fed(random(2, 3, 7, 7))], {"tolerance": 1e-4}),
        ("Hardmax", [Fed(random(2, 3, 4))], {"opset": 11}),
        ("LRN", [Fed(random(2, 7, 3, 3))], {"size": 5, "alpha": 0.5}),
        ("GlobalLpPool", [Fed(random(2, 3, 4, 5))], {"p": 3}),
        (
            "InstanceNormalization",
            [Fed(random(2, 3, 9) + 50), random(3), random(3)],
            {"tolerance": 1e-4},
        ),
        (
            "GroupNormalization",
            [Fed(random(2, 6, 3, 2)), random(6), random(6)],
            {"num_groups": 2, "opset": 21},
        ),
        (
            "BatchNormalization",
            [Fed(random(2, 3, 4)), *np.abs(random(4, 3, 4))],
            {"spatial": 0, "opset": 7},
        ),
        ("Pad", [Fed(random(2, 3))], {"pads": [1, 0, 2, 1], "value": 3.0, "opset": 7}),
        ("Tile", [Fed(random(2, 1, 3)), Fed([2, 0, 3])], {}),
        ("OneHot", [Fed([[0, -1, 9]]), np.array(4), random(2)], {"axis": 1}),
        ("ReverseSequence", [Fed(random(4, 3, 2)), Fed([1, 4, 2])], {}),
        (
            "Split",
            [Fed(random(600)), np.arange(200) % 3 + 2 + (np.arange(200) == 0)],
            {"outputs": 200},
        ),
    ],
)
def test_other_corners(op_type, inputs, options):
    check_node(op_type, *inputs, **options)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(("window", "stride", "pad"), [(7, 7, 0), (3, 2, 0), (2, 1, 0), (6, 3, 1)])
def test_a_window_larger_than_its_input(g, op_type, ceil_mode, window, stride, pad):
    options = {"kernel_shape": [window, 1], "strides": [stride, 1], "pads": [pad, 0, pad, 0]}
    x = g.input("x", [1, 3, "rows", 2])
    y = getattr(g, op_type)(x, ceil_mode=ceil_mode, **options)
    check(g.model(y, g.Shape(y)), *({"x": g.random(1, 3, rows, 2)} for rows in range(1, 9)))


def test_a_window_far_larger_than_its_input_is_refused():
    pool = functools.partial(run_node, "MaxPool", np.ones((1, 1, 3), "f"), kernel_shape=[7])
    assert_fails(lambda: pool(strides=[2]), "smaller than the window")


@pytest.mark.parametrize("op_type", ["ReduceSum", "ReduceMean", "ReduceLogSumExp", "Squeeze"])
@pytest.mark.parametrize("axes", [[1, 1], [1, -2]])
def test_an_axis_that_is_named_twice(g, op_type, axes):
    x = Fed(g.random(2, 1 if op_type == "Squeeze" else 4, 3))
    check_node(op_type, x, np.array(axes))
    check_node(op_type, x, Fed(axes))


def test_a_norm_over_an_axis_that_is_named_twice(g):
    x, axes = g.input("x", [2, 4, 4]), np.array([2, -1])
    centred = g.Sub(x, g.ReduceMean(x, axes))
    y = g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Mul(centred, centred), axes), 1e-5)))
    assert computing_ops(check(g.model(y), {"x": g.random(2, 4, 4)})) == ["layer_norm"]


@pytest.mark.parametrize("opset", [7, 12])
@pytest.mark.parametrize("is_weight", [False, True])
def test_five_outputs_put_an_old_batch_normalization_in_training(g, opset, is_weight):
    x, parameters = g.random(2, 3, 9) + 2, np.abs(g.random(4, 3))
    options = {"momentum": 0.7, "opset": opset, "outputs": 5}
    check_node("BatchNormalization", x if is_weight else Fed(x), *parameters, **options)


@pytest.mark.parametrize("is_weight", [False, True])
@pytest.mark.parametrize("empty", [(0, 0), (0, 1), (0, 9)])
def test_an_empty_part_of_a_concat_need_not_fit(g, empty, is_weight):
    nothing = np.zeros(empty, "f") if is_weight else Fed(np.zeros(empty, "f"))
    for place in range(3):
        parts = [Fed(g.random(2, 4)), Fed(g.random(1, 4))]
        parts.insert(place, nothing)
        check_node("Concat", *parts, axis=0)


def test_the_sizes_of_a_concat_follow_the_part_that_is_filled(g):
    y = g.Concat(g.Neg(g.input("a", ["n", 4])), g.Neg(g.input("b", ["m", "k"])), axis=0)
    shapes = [((0, 4), (2, 5)), ((2, 4), (0, 5)), ((2, 4), (1, 4)), ((0, 4), (0, 0))]
    runs = [{"a": g.random(*a), "b": g.random(*b)} for a, b in shapes]
    model = check(g.model(g.Abs(y), g.Shape(g.Neg(y), end=1)), *runs)
    assert_fails(lambda: model.run({"a": g.random(1, 4), "b": g.random(1, 5)}), "only on axis 0")
    shape = g.Shape(y)
    assert infini.load(g.model(shape)).run(runs[0])[shape].tolist() == [2, 5]


def test_group_normalization_of_opset_18_has_a_weight_per_group():
    x, weight, bias = random(2, 6, 5), random(2), random(2)
    rows = x.reshape(2, 2, 15)
    rows = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + 1e-5)
    expected = (rows * weight[:, None] + bias[:, None]).reshape(x.shape)
    assert_close(run_node("GroupNormalization", x, weight, bias, num_groups=2, opset=18), expected)


@pytest.mark.parametrize(
    ("build", "mean", "deviation"),
    [
        (lambda g, x, **seed: g.RandomNormalLike(x, mean=2.0, scale=3.0, **seed), 2, 3),
        (
            lambda g, x, **seed: g.RandomUniform(shape=[1, 40000], low=1.0, high=2.0, **seed),
            1.5,
            12**-0.5,
        ),
        (lambda g, x, **seed: g.Bernoulli(x, **seed), 0.2, 0.4),
        (
            lambda g, x, **seed: g.Multinomial(
                np.log([[1, 1e-30, 2, 1]]), sample_size=40000, **seed
            ),
            1.75,
            1.09,
        ),
        (
            lambda g, x, seed=None: g.Dropout(
                x, 0.75, np.array(True), **({"seed": 1} if seed else {})
            ),
            0.2,
            0.346,
        ),
    ],
)
def test_random_operators_draw_anew_and_repeat_with_a_seed(build, mean, deviation):
    def two_runs(**seed):
        g = Graph()
        y = build(g, g.input("x", [1, 40000]), **seed)
        model = infini.load(g.model(y))
        return [model.run({"x": np.full((1, 40000), 0.2)})[y] for _ in range(2)]

    first, second = two_runs(seed=1.0)
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], rtol=0.03)
    assert (first != second).mean() > 0.2
    np.testing.assert_array_equal(two_runs(seed=1.0), [first, second])
    assert (two_runs()[0] != two_runs()[0]).mean() > 0.2
