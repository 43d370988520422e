"""An output of a convolution follows from its own window, whichever method computes it."""

import infini
import numpy as np
import pytest
from graphs import baseline_results

FOR_SMALL_IMAGES = "winograd4_small" if infini.cpu_instruction_set() == "avx512" else "winograd2"

# Every method, with weights that are transformed at load and in the run.
LAYERS = pytest.mark.parametrize(
    ("size", "channels", "filters", "groups", "family"),
    [
        (30, 19, 37, 1, "winograd4"),
        (22, 16, 17, 2, "winograd4"),
        (9, 21, 70, 1, "winograd2"),
        (7, 40, 70, 1, FOR_SMALL_IMAGES),
        (9, 300, 270, 1, "winograd2"),
        (13, 210, 170, 1, "winograd4"),
    ],
)


def run(proto, x, family):
    model = infini.load(proto, threads=2)
    assert [s.kernel.partition(".")[0] for s in model.steps() if s.op == "conv"] == [family]
    return next(iter(model.run({"x": x}).values()))


@LAYERS
@pytest.mark.parametrize("odd", [np.nan, np.inf, -9999, 9.96921e36, -3e38])
def test_an_odd_pixel_reaches_only_its_windows(g, size, channels, filters, groups, family, odd):
    x = g.random(2, channels * groups, size, size)
    weight = g.random(filters * groups, channels, 3, 3) / 50
    residual = g.random(2, filters * groups, size, size)
    y = g.Conv(g.input("x", x.shape), weight, g.random(len(weight)), pads=[1] * 4, group=groups)
    proto = g.model(g.LeakyRelu(g.Add(y, residual)))
    is_far = np.ones(residual.shape, bool)
    for image, row, column in [(0, 0, 0), (0, size - 1, 4), (1, 3, 4), (1, 5, size - 1)]:
        x[image, g.rng.integers(x.shape[1]), row, column] = odd
        is_far[image, :, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = False

    actual, [expected] = run(proto, x, family), baseline_results(proto, {"x": x})
    np.testing.assert_allclose(actual[is_far], expected[is_far], rtol=0, atol=1e-4)
    np.testing.assert_allclose(actual[~is_far], expected[~is_far], rtol=1e-4, atol=1e-3)


@LAYERS
@pytest.mark.parametrize("odd", [np.nan, -np.inf, 1e36])
def test_an_odd_weight_acts_as_in_the_sums(g, size, channels, filters, groups, family, odd):
    x = g.random(1, channels * groups, size + 2, size + 2)
    weight = g.random(filters * groups, channels, 3, 3) / 50
    weight[-1, -1, 0, 2] = odd
    proto = g.model(g.Conv(g.input("x", x.shape), weight, group=groups))
    [expected] = baseline_results(proto, {"x": x})
    np.testing.assert_allclose(run(proto, x, family), expected, rtol=1e-5, atol=1e-4)


@LAYERS
@pytest.mark.parametrize("background", [0, 1e-12])
def test_a_faint_region_keeps_its_precision(g, size, channels, filters, groups, family, background):
    rows, columns = np.mgrid[:size, :size]
    is_bright = (rows - 1) ** 2 + (columns - 2) ** 2 < size**2 / 5
    x = g.random(1, channels * groups, size, size) * np.float32(np.where(is_bright, 1, background))
    weight = g.random(filters * groups, channels, 3, 3) / 50
    proto = g.model(g.Conv(g.input("x", x.shape), weight, pads=[1] * 4, group=groups))

    actual, [expected] = run(proto, x, family), baseline_results(proto, {"x": x})
    by_pixel = np.abs(expected).max(axis=1, keepdims=True)
    assert (by_pixel < 1e-9).any()
    assert (np.abs(actual - expected) <= 1e-4 * by_pixel).all()


@LAYERS
@pytest.mark.parametrize(
    ("level", "gain", "fill"), [(101325, 1 / 101325, -9999), (1e20, 1e-20, 1e20), (1e20, 0, 1e20)]
)
@pytest.mark.parametrize("first_filter", [0, 1], ids=["in all filters", "in all but one"])
def test_a_large_channel_with_small_weights_hides_no_fill_value(
    g, size, channels, filters, groups, family, level, gain, fill, first_filter
):
    x = g.random(1, channels * groups, size, size)
    weight = g.random(filters * groups, channels, 3, 3) / 50
    x[0, -channels], x[0, -2, 3, 4] = level, fill
    scaled = slice(len(weight) - filters + first_filter, None)
    weight[scaled, 0] *= gain
    proto = g.model(g.Conv(g.input("x", x.shape), weight, pads=[1] * 4, group=groups))
    is_far = np.ones((size, size), bool)
    is_far[2:5, 3:6] = False

    actual, [expected] = run(proto, x, family), baseline_results(proto, {"x": x})
    np.testing.assert_allclose(
        actual[0, scaled][:, is_far], expected[0, scaled][:, is_far], atol=1e-4
    )


@LAYERS
def test_zeros_in_the_channels_that_a_filter_reads_give_zeros(
    g, size, channels, filters, groups, family
):
    x = g.random(1, channels * groups, size, size)
    weight = g.random(filters * groups, channels, 3, 3)
    x[0, :8, :, 3:], weight[0, 8:] = 0, 0
    proto = g.model(g.Conv(g.input("x", x.shape), weight, pads=[1] * 4, group=groups))
    assert not run(proto, x, family)[0, 0, :, 4:].any()


def conv(g, x, pads=(0, 0, 0, 0), channels=16, **attributes):
    return g.Conv(x, g.random(16, channels, 3, 3) / 12, pads=pads, **attributes)


def pad(g, x, top, left, bottom, right, **attributes):
    return g.Pad(x, np.array([0, 0, top, left, 0, 0, bottom, right]), **attributes)


def rows(g, x, begin, end):
    return g.Slice(x, [begin], [end], [2])


def zeros(*shape):
    return np.zeros(shape, np.float32)


def masked(g, x):
    return g.Conv(x, g.random(16, 16, 3, 3) * np.float32([[1], [1], [0]]), pads=[1] * 4)


def channels_last(g, x):
    joined = g.Concat(zeros(1, 2, 24, 16), g.Transpose(x, perm=[0, 2, 3, 1]), axis=1)
    return conv(g, g.Transpose(joined, perm=[0, 3, 1, 2]))


def in_a_branch(g, x):
    first, second = g.inner("a"), g.inner("b")
    padded = g.If(
        g.Less(g.ReduceMax(x, keepdims=0), 99.0),
        then_branch=first.graph(pad(first, x, 2, 0, 0, 0)),
        else_branch=second.graph(pad(second, x, 2, 0, 0, 0, mode="edge")),
    )
    return conv(g, padded)


SAME = (1, 1, 1, 1)
CAUSAL = {
    "attribute": lambda g, x: conv(g, x, (2, 1, 0, 1)),
    "masked filters": masked,
    "Pad": lambda g, x: conv(g, pad(g, x, 2, 1, 0, 1)),
    "two Pads": lambda g, x: conv(g, pad(g, pad(g, x, 1, 0, 0, 0), 1, 1, 0, 1)),
    "Pad and attribute": lambda g, x: conv(g, pad(g, x, 1, 0, 0, 0), (1, 1, 0, 1)),
    "Pad of one axis": lambda g, x: conv(g, g.Pad(x, [2, 0], "", [-2])),
    "Pad and Relu": lambda g, x: conv(g, g.Relu(pad(g, x, 2, 1, 0, 1))),
    "one Pad for two layers": lambda g, x: conv(g, conv(g, pad(g, x, 4, 0, 0, 0))),
    "Concat": lambda g, x: conv(g, g.Concat(zeros(1, 16, 2, 24), x, axis=2)),
    "Concat with channels last": channels_last,
    "Gather": lambda g, x: conv(g, g.Gather(x, [0, 0, *range(24)], axis=2)),
    "Pad in a branch": in_a_branch,
    "shifted input": lambda g, x: conv(g, pad(g, rows(g, x, 0, -1), 1, 0, 0, 0), SAME),
    "shifted result": lambda g, x: rows(g, pad(g, g.Tanh(conv(g, x, SAME)), 1, 0, 0, 0), 0, -1),
    "shifted by one Pad": lambda g, x: pad(g, conv(g, x, SAME), 1, 0, -1, 0),
}


@pytest.mark.parametrize("height", [24, "time"])
@pytest.mark.parametrize("form", CAUSAL)
def test_a_causal_convolution_does_not_see_the_future(g, form, height):
    y = CAUSAL[form](g, g.input("x", [1, 16, height, 24]))
    model = infini.load(g.model(y))
    first, second = g.random(2, 1, 16, 24, 24)
    second[:, :, :10] = first[:, :, :10]
    results = [model.run({"x": image})[y][:, :, :10] for image in (first, second)]
    np.testing.assert_array_equal(*results)


CENTRED = {
    "no padding": lambda g, x: conv(g, conv(g, x)),
    "auto_pad": lambda g, x: g.Conv(x, g.random(16, 16, 3, 3), auto_pad="SAME_UPPER"),
    "reflection": lambda g, x: conv(g, conv(g, pad(g, x, *SAME, mode="reflect")), SAME),
    "joined channels": lambda g, x: conv(g, g.Concat(x, g.Relu(x), axis=1), SAME, channels=32),
    "after a padded pool": lambda g, x: conv(
        g, g.MaxPool(pad(g, x, *SAME), kernel_shape=[3, 3], strides=[2, 2]), SAME
    ),
    "after an uneven stride": lambda g, x: conv(
        g, conv(g, pad(g, x, 1, 1, 0, 0), strides=[2, 2]), SAME
    ),
    "a wide crop": lambda g, x: rows(g, conv(g, x), 4, -4),
}


@pytest.mark.parametrize("form", CENTRED)
def test_a_centred_convolution_keeps_the_fast_method(g, form):
    model = infini.load(g.model(CENTRED[form](g, g.input("x", [1, 16, 40, 40]))))
    assert [step.kernel for step in model.steps() if step.op == "conv"][-1].startswith("winograd")
