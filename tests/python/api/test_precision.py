"""`precision` allows rounding within a stated error, and never lets a special value do harm."""

import pickle

import infini
import numpy as np
import onnx
import pytest
from graphs import Graph, assert_fails
from infini import ops
from infini.cli import main

# Relative L2 errors of one product.
BOUNDS = {"high": 5e-4, "medium": 5e-3}
LEVELS = pytest.mark.parametrize("precision", BOUNDS)
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def error(actual, expected, axis=None):
    scale = np.abs(expected).max(axis=axis, keepdims=True)
    norms = [np.linalg.norm(x / scale, axis=axis) for x in (actual - expected, expected)]
    return np.max(norms[0] / norms[1])


def layer(weight):
    g = Graph()
    return g.model(g.MatMul(g.input("x", ["n", len(weight)]), weight))


def by_model(x, weight, precision, threads=2):
    [y] = infini.load(layer(weight), threads=threads, precision=precision).run({"x": x}).values()
    return y


def by_call(x, weight, precision):
    return ops.matmul(x, weight, precision=precision)


WAYS = pytest.mark.parametrize("multiply", [by_model, by_call])


def is_rounding(kernel):
    return "_int16_" in kernel or "_bfloat16_" in kernel


def can_round(precision):
    by_call(normal(64, 128), normal(128, 128), precision)
    return is_rounding(ops.last_kernel())


@LEVELS
@WAYS
def test_the_error_is_within_its_bound_and_shows_that_rounding_took_place(precision, multiply):
    x, weight = normal(100, 1601), normal(1601, 150)
    found = error(multiply(x, weight, precision), x.astype(np.float64) @ weight)
    assert found < BOUNDS[precision]
    assert (found > 1e-5) == can_round(precision)


def test_the_default_and_tf32_do_not_round_on_a_cpu():
    x, weight = normal(64, 200), normal(200, 64)
    for options in ({}, {"precision": "highest"}, {"tf32": True}):
        [y] = infini.load(layer(weight), **options).run({"x": x}).values()
        for product in (y, ops.matmul(x, weight, **options)):
            assert error(product, x.astype(np.float64) @ weight) < 1e-6


@LEVELS
def test_explain_shows_where_it_rounds(g, precision):
    y = g.MatMul(g.MatMul(g.input("x", ["n", 64]), normal(64, 128)), normal(128, 8))
    model = infini.load(g.model(y), precision=precision)
    for steps in (model.steps(), model.steps({"x": normal(3, 64)})):
        assert [is_rounding(step.kernel) for step in steps] == [can_round(precision), False]
    assert "bfloat16" not in model.explain() or precision == "medium"


@LEVELS
@WAYS
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e35, 1e-35, 0])
@pytest.mark.parametrize("columns", [slice(None), slice(900, 901)])
def test_a_special_row_is_right_and_disturbs_no_other(precision, multiply, value, columns):
    x, weight = normal(70, 1000), normal(1000, 70)
    weight[900, :5] = [0, 1e-9, -1e-9, 0, 1]
    plain = multiply(x, weight, precision)
    x[17, columns] = value
    actual = multiply(x, weight, precision)
    np.testing.assert_array_equal(np.delete(actual, 17, 0), np.delete(plain, 17, 0))
    with np.errstate(invalid="ignore"):
        expected = x[17].astype(np.float64) @ weight
    if np.isfinite(value) and expected.any():
        assert error(actual[17], expected) < 2 * BOUNDS[precision]
    else:
        np.testing.assert_array_equal(actual[17], expected)


@LEVELS
@WAYS
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_special_weight_reaches_only_its_column(precision, multiply, value):
    x, weight = normal(70, 200), normal(200, 150)
    x[3] = 0
    weight[7, 100] = value
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float64) @ weight
    actual = multiply(x, weight, precision)
    np.testing.assert_allclose(actual[:, 100], expected[:, 100], rtol=1e-5)
    assert error(np.delete(actual, 100, 1), np.delete(expected, 100, 1)) < BOUNDS[precision]


@LEVELS
@WAYS
@pytest.mark.parametrize("share", [0.01, 0.3, 0.5, 0.7, 0.99])
@pytest.mark.parametrize("factor", [1e3, 1e6])
def test_features_in_very_different_units(precision, multiply, share, factor):
    units = np.where(np.arange(200) < 200 * share, factor, 1).astype(np.float32)
    x, weight = normal(70, 200) * units, normal(200, 64) / units[:, None]
    expected = x.astype(np.float64) @ weight
    assert error(multiply(x, weight, precision), expected) < 4 * BOUNDS[precision]


@LEVELS
@WAYS
@pytest.mark.parametrize("factor", [1e2, 1e3, 1e5])
@pytest.mark.parametrize("small", [2, 30])
def test_few_small_features_that_meet_few_large_weights(precision, multiply, factor, small):
    """Rows and columns look even, but each one's large values meet the other's zeros."""
    x, weight = normal(70, 200) * factor, normal(200, 130) * factor
    x[:, small:100] = 0
    weight[100:] = 0
    x[:, :small] /= factor
    x[::3] = normal(24, 200)
    actual = multiply(x, weight, precision)
    assert error(actual, x.astype(np.float64) @ weight, axis=1) < 5 * BOUNDS[precision]


@LEVELS
def test_rows_of_both_kinds_keep_their_places_in_place(precision):
    x, weight, addend = normal(90, 900), normal(900, 130), normal(90, 130)
    x[RNG.random(90) < 0.4, 800] = 1e20
    weight[800] = 0
    expected = x.astype(np.float64) @ weight + addend
    ops.gemm(x, weight, addend, 1, 1, False, False, addend, precision=precision)
    assert error(addend, expected, axis=1) < BOUNDS[precision]


@LEVELS
def test_a_small_call_in_16_bits_names_the_float32_kernel(precision):
    by_call(normal(4, 200).astype(np.float16), normal(200, 200).astype(np.float16), precision)
    assert ops.last_kernel().startswith("gemm.")


@LEVELS
def test_neither_threads_nor_the_batch_change_a_bit(precision):
    x, weight = normal(300, 900), normal(900, 800)
    expected = by_model(x, weight, precision, threads=1)
    np.testing.assert_array_equal(by_model(x, weight, precision, threads=3), expected)
    np.testing.assert_array_equal(by_model(x[7:9], weight, precision), expected[7:9])


@LEVELS
def test_weights_that_are_stored_in_16_bits(precision):
    x, weight = normal(64, 1000), normal(1000, 300).astype(np.float16).astype(np.float32)
    model = infini.load(layer(weight), precision=precision)
    for rows, rounds in ((x, can_round(precision)), (x[:1], False)):
        [step] = model.steps({"x": rows})
        assert step.kernel.startswith("float16_panels")
        assert is_rounding(step.kernel) == rounds
        [y] = model.run({"x": rows}).values()
        assert error(y, rows.astype(np.float64) @ weight) < BOUNDS[precision]


@LEVELS
@pytest.mark.parametrize("hiding", ["none", "causal", "mask"])
def test_attention(precision, hiding):
    query, key, value = (normal(1, 2, 200, 64) for _ in range(3))
    options = {"causal": True} if hiding == "causal" else {}
    if hiding == "mask":
        options["mask"] = np.broadcast_to(np.arange(200) < 100, (200, 200))
    if options:
        key[:, :, 100:] *= 300
        value[:, :, 100:] *= 300
    wide = [x.astype(np.float64) for x in (query, key, value)]
    expected = ops.attention(*wide, **options)[:, :, :100]
    actual = ops.attention(query, key, value, precision=precision, **options)[:, :, :100]
    if hiding != "causal":  # There, int16 would be slower.
        assert is_rounding(ops.last_kernel()) == can_round(precision)
    assert error(actual, expected) < 1.5 * BOUNDS[precision]


def test_a_pickled_model_and_the_command_take_the_level(tmp_path, capsys):
    path = tmp_path / "layer.onnx"
    onnx.save(layer(normal(128, 128)), path)
    [step] = pickle.loads(pickle.dumps(infini.load(path, precision="high"))).steps()
    assert is_rounding(step.kernel) == can_round("high")
    assert main(["inspect", "--steps", str(path), "--precision", "high"]) == 0
    assert step.kernel in capsys.readouterr().out
    assert main(["verify", str(path), "--precision", "medium", "--shape", "x=64,128"]) == 0


@pytest.mark.parametrize("word", ["low", "HIGH", "", None, 1])
def test_another_word_is_refused(word):
    assert_fails(lambda: infini.load(layer(normal(4, 4)), precision=word), "precision", "medium")
    assert_fails(lambda: by_call(normal(4, 4), normal(4, 4), word), "precision")
