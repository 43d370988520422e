"""Chains of cheap steps on large images, which run in bands of rows."""

import infini
import numpy as np
import pytest
from graphs import Graph, assert_close, baseline_results, computing_ops

CHANNELS, WIDTH = 24, 150


def random_step(g, x, residual):
    rng = g.rng
    size, stride = int(rng.choice([1, 2, 3, 5])), int(rng.choice([1, 1, 2]))
    window = {"strides": [stride, 1], "pads": [int(pad) for pad in rng.integers(0, size, 4)]}
    match rng.integers(5):
        case 0:
            weight = g.random(CHANNELS, 1, size, size) / size
            return g.Conv(
                x, weight, group=CHANNELS, dilations=[int(rng.integers(1, 3)), 1], **window
            )
        case 1:
            return g.MaxPool(x, kernel_shape=[size, size], ceil_mode=int(rng.integers(2)), **window)
        case 2:
            counts = int(rng.integers(2))
            return g.AveragePool(x, kernel_shape=[size, size], count_include_pad=counts, **window)
        case 3:
            y = g.Conv(x, g.random(CHANNELS, CHANNELS, 1, 1) / 5, g.random(CHANNELS))
            return g.Tanh(g.Add(y, residual) if residual else y)
    return g.Mul(g.Tanh(x), g.random(CHANNELS, 1, 1))


@pytest.mark.parametrize("seed", range(30))
def test_tiles_give_the_results_of_whole_images(seed):
    g = Graph(seed=seed)
    batch, height = 1 + seed % 2, int(g.rng.integers(90, 110))
    inputs = {"x": g.random(batch, 3, height, WIDTH), "r": g.random(1, CHANNELS, height, WIDTH)}
    is_dynamic = seed % 3 == 0
    x, residual = (
        g.input(name, [None, array.shape[1], None, None] if is_dynamic else array.shape)
        for name, array in inputs.items()
    )
    y = random_step(g, g.Conv(x, g.random(CHANNELS, 3, 3, 3) / 5, pads=[1] * 4), residual)
    y = random_step(g, y, None)
    proto = g.model(y, g.GlobalAveragePool(y))  # Its order of sums follows the layout of y.
    model = infini.load(proto, threads=1)
    actual = list(model.run(inputs).values())
    assert_close(actual, baseline_results(proto, inputs))
    assert sum(step.op == "conv" for step in model.steps(inputs)) > 2
    np.testing.assert_equal(actual, list(infini.load(proto, threads=8).run(inputs).values()))


@pytest.mark.parametrize(("stride", "has_bands"), [(1, False), (2, True)])
def test_a_window_over_groups_joins_the_tiled_chain_if_it_is_strided(g, stride, has_bands):
    inputs = {"x": g.random(1, 3, 100, WIDTH)}
    x = g.Conv(g.input("x", inputs["x"].shape), g.random(32, 3, 1, 1))
    proto = g.model(g.Conv(x, g.random(32, 16, 3, 3), group=2, strides=[stride] * 2, pads=[1] * 4))
    model = infini.load(proto, threads=1)
    assert_close(list(model.run(inputs).values()), baseline_results(proto, inputs))
    assert (sum(step.op == "conv" for step in model.steps(inputs)) > 2) == has_bands


def test_an_image_that_others_read_stays_whole(g):
    x = g.Conv(g.input("x", [1, 3, 100, WIDTH]), g.random(CHANNELS, 3, 1, 1))
    model = infini.load(g.model(x, g.MaxPool(x, kernel_shape=[2, 2])), threads=1)
    assert computing_ops(model, {"x": g.random(1, 3, 100, WIDTH)}).count("conv") == 1


def test_one_model_is_tiled_for_large_images_only(g):
    x = g.Conv(g.input("x", ["n", 3, "h", "w"]), g.random(CHANNELS, 3, 3, 3), pads=[1] * 4)
    proto = g.model(g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2]))
    model = infini.load(proto, threads=1)
    for height, has_bands in [(9, False), (120, True), (121, True), (10, False)]:
        inputs = {"x": g.random(1, 3, height, WIDTH)}
        assert_close(list(model.run(inputs).values()), baseline_results(proto, inputs))
        assert (computing_ops(model, inputs).count("conv") > 1) == has_bands
