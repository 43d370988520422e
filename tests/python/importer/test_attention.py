"""The standard Attention operator, and attention that the optimiser fuses."""

import graphs
import infini
import numpy as np
import pytest
from graphs import assert_close, assert_fails, check, computing_ops, reference_results

# Queries and keys: one step of decoding, a few, and several blocks and chunks with ragged ends.
LENGTHS = pytest.mark.parametrize(("queries", "keys"), [(1, 600), (3, 9), (20, 20), (101, 150)])


def heads_of(g, queries, keys):
    return {
        "q": g.random(2, 4, queries, 8),
        "k": g.random(2, 2, keys, 8),
        "v": g.random(2, 2, keys, 5),
    }


def attention_model(g, inputs, outputs=1, **attributes):
    """The node reads the inputs that are given, in their places, with dynamic sizes."""
    g.opset = 25
    names = [
        g.input(name, [None] * inputs[name].ndim, inputs[name].dtype) if name in inputs else ""
        for name in ("q", "k", "v", "mask", "past_k", "past_v", "lengths")
    ]
    results = g.Attention(*names, outputs=outputs, **attributes)
    return g.model(*([results] if outputs == 1 else results))


def only_result(model, inputs):
    [result] = model.run(inputs).values()
    return result


@LENGTHS
@pytest.mark.parametrize("cache", ["none", "past", "fixed"])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"is_causal": 1},
        {"is_causal": 1, "left_window_size": 6},
        {"left_window_size": 0},
        {"right_window_size": 2},
        {"left_window_size": 70, "right_window_size": 3},
    ],
    ids=str,
)
def test_causality_and_windows_follow_the_cache(g, queries, keys, cache, attributes):
    inputs = heads_of(g, queries, queries if cache == "past" else keys)
    if cache == "past":
        inputs["past_k"], inputs["past_v"] = (g.random(2, 2, keys - queries, n) for n in (8, 5))
    if cache == "fixed":
        inputs["lengths"] = np.array([keys - 2, queries // 2])
    proto = attention_model(g, inputs, 3 if cache == "past" else 1, **attributes)
    model = check(proto, inputs, baseline=reference_results)

    steps = model.steps(inputs)
    assert [step.kernel[:4] for step in steps if step.op.endswith("attention")] == ["gemm"]
    assert not any(step.result.endswith(f" {queries}, {keys}]") for step in steps)


@LENGTHS
@pytest.mark.parametrize("dtype", [bool, np.float32])
@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1}, {"softcap": 5.0}], ids=str)
def test_a_query_with_no_key_gives_zeros(g, queries, keys, dtype, attributes):
    is_seen = np.ones((2, 1, queries, keys), bool)
    is_seen[0, :, :, :2] = False  # Left padding.
    is_seen[1, :, -1] = False
    mask = is_seen if dtype is bool else np.where(is_seen, g.random(keys), np.float32(-np.inf))
    inputs = heads_of(g, queries, keys) | {"mask": mask}
    model = check(attention_model(g, inputs, **attributes), inputs, baseline=reference_results)
    assert not only_result(model, inputs)[1, :, -1].any()


def test_the_weights_of_a_query_with_no_key_are_zeros(g):
    inputs = heads_of(g, 5, 5) | {"mask": np.tile(np.arange(5) > 1, (5, 1))}
    proto = attention_model(g, inputs, 4, is_causal=1, qk_matmul_output_mode=3)
    check(proto, inputs, baseline=reference_results)


@LENGTHS
def test_a_nan_in_a_query_is_not_taken_for_padding(g, queries, keys):
    inputs = heads_of(g, queries, keys) | {"mask": np.arange(keys) > 0}
    inputs["q"][1, 2, 0, 3] = np.nan
    model = check(attention_model(g, inputs), inputs, baseline=reference_results)
    assert np.isnan(only_result(model, inputs)).sum() == 5


@LENGTHS
def test_the_unused_part_of_a_fixed_cache_may_hold_anything(g, queries, keys):
    inputs = heads_of(g, queries, keys) | {"lengths": np.array([keys - 3] * 2)}
    proto = attention_model(g, inputs, is_causal=1)
    [expected] = reference_results(proto, inputs)
    inputs["k"][:, :, -3:], inputs["v"][:, :, -3:] = np.inf, np.nan
    assert_close(only_result(infini.load(proto), inputs), expected)


@LENGTHS
@pytest.mark.parametrize("hidden_by", ["lengths", "causality", "a window"])
@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        (np.float32, {"softcap": 5.0}),
        (np.float16, {"softcap": 5.0}),
        (np.float32, {"softmax_precision": 11}),
        (np.float32, {"qk_matmul_output_mode": 2}),
        (np.float32, {"qk_matmul_output_mode": 3}),
        (np.float64, {}),
    ],
    ids=str,
)
def test_stored_scores_ignore_the_keys_that_a_query_does_not_see(
    g, queries, keys, hidden_by, dtype, attributes
):
    inputs = {name: x.astype(dtype) for name, x in heads_of(g, queries, keys).items()}
    inputs["mask"] = g.random(queries, keys).astype(dtype)
    if hidden_by == "lengths":
        inputs["lengths"] = np.array([keys - 3, 1])
    limits = {"causality": {"is_causal": 1}, "a window": {"right_window_size": 0}}
    outputs = 4 if "qk_matmul_output_mode" in attributes else 1
    proto = attention_model(g, inputs, outputs, **attributes, **limits.get(hidden_by, {}))
    expected = reference_results(proto, inputs)

    inputs["k"][:, :, -3:], inputs["v"][:, :, -3:] = np.nan, np.nan
    actual = list(infini.load(proto).run(inputs).values())
    unaffected = np.s_[:, :, : keys - 3]
    for index in (0, -1):
        tolerance = 1e-2 if dtype is np.float16 else 1e-5
        assert_close(actual[index][unaffected], expected[index][unaffected], tolerance)
    assert np.isnan(actual[0][:, :, keys - 3 :]).all() or hidden_by == "lengths"


def test_causal_self_attention_is_one_step(g):
    g.opset = 23
    x = g.input("x", ["batch", 2, "length", 8])
    proto = g.model(g.Attention(x, x, x, is_causal=1))
    inputs = {"x": g.random(1, 2, 700, 8)}
    assert computing_ops(check(proto, inputs), inputs) == ["attention"]


def test_bad_lengths_and_windows_are_errors(g):
    inputs = heads_of(g, 2, 4) | {"lengths": np.array([4, 5])}
    model = infini.load(attention_model(g, inputs))
    assert_fails(lambda: model.run(inputs), "nonpad_kv_seqlen", "5")
    proto = attention_model(graphs.Graph(), inputs, left_window_size=-2)
    assert_fails(lambda: infini.load(proto), "left_window_size must be -1 or more")


@pytest.mark.parametrize("queries", [1, 30])
@pytest.mark.parametrize("large", ["values", "scores"])
def test_fused_attention_overflows_only_where_its_nodes_do(g, queries, large):
    inputs = {"q": g.random(2, queries, 16), "k": g.random(2, 16, 300), "v": g.random(2, 300, 5)}
    if large == "values":
        inputs["q"] /= 100
        inputs["v"] = np.float32(g.rng.uniform(1e38, 3e38, (2, 300, 5)))
    else:
        inputs["q"] *= 1e19
        inputs["k"] *= 1e19
    query, key, value = (g.input(name, array.shape) for name, array in inputs.items())
    proto = g.model(g.MatMul(g.Softmax(g.MatMul(g.Mul(query, 0.03), key)), value))
    model = check(proto, inputs)
    assert computing_ops(model) == ["attention"]
    assert np.isfinite(only_result(model, inputs)).all()
