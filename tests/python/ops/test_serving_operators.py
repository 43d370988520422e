"""What the records of the serving operators cannot say: unused memory, NaN and extremes."""

from functools import partial

import infini
import ml_dtypes
import numpy as np
import pytest
from infini import ops
from infini.testing import Random
from infini.testing.records import flash, sampling, serving, stateful

REFERENCE = {"implementation_index": 7}


def batch(queries, lengths, dtype):
    """Caches that hold NaN wherever no sequence lies, and tables with wild unused entries."""
    rng = np.random.default_rng(0)
    caches = np.full((2, 64, 2, 8, 24), np.nan, dtype)
    tables = np.full((len(lengths), 32), 10**9)
    free = iter(rng.permutation(64))
    for table, length in zip(tables, lengths, strict=True):
        table[: -(-length // 8)] = [next(free) for _ in range(0, length, 8)]
        slots = table[np.arange(length) // 8] * 8 + np.arange(length) % 8
        ops.paged_caching(*rng.standard_normal((2, length, 2, 24)).astype(dtype), slots, *caches)
    q = rng.standard_normal((sum(queries), 6, 24)).astype(dtype)
    return [q, *caches, tables, np.array(lengths), np.cumsum([0, *queries])]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("options", [{}, REFERENCE])
def test_unused_memory_never_reaches_a_result(dtype, options):
    arguments = batch([1, 150, 3, 30], [13, 203, 3, 97], dtype)
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arguments]
    expected = serving.paged_attention_prefill(*wide)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(
        ops.paged_attention_prefill(*arguments, **options), expected, 0, 2e-3
    )


@pytest.mark.parametrize("heads_are_inner", [False, True])
@pytest.mark.parametrize(("group", "sizes"), [(1, (80, 24)), (7, (8, 136)), (9, (16, 16))])
def test_decoding_gives_the_same_bits_however_heads_are_shared_out(group, sizes, heads_are_inner):
    """The longest sequence has too many scores for one task to take all of its heads."""
    rng = np.random.default_rng(0)
    lengths, key_heads = np.array([0, 1, 64, 333, 5000]), 5
    caches = [rng.standard_normal((320, key_heads, 16, size), np.float32) for size in sizes]
    if heads_are_inner:
        caches = [cache.swapaxes(1, 2).copy().swapaxes(1, 2) for cache in caches]
    tables = np.stack([rng.permutation(320) for _ in lengths])
    q = rng.standard_normal((len(lengths), key_heads * group, sizes[0]), np.float32)
    slopes = np.float32(rng.uniform(0, 0.01, key_heads * group))
    default, results = ops.get_num_threads(), []
    for threads in (1, 3, 16, default):
        ops.set_num_threads(threads)
        results.append(ops.paged_attention(q, *caches, tables, lengths, slopes))
    assert ops.last_kernel().startswith("paged.")
    expected = serving.paged_attention(np.float64(q), *caches, tables, lengths, slopes)
    np.testing.assert_allclose(results[0], expected, atol=1e-5)
    assert all(np.array_equal(result, results[0]) for result in results)
    alone = ops.paged_attention(q[3:4], *caches, tables[3:4], lengths[3:4], slopes)
    np.testing.assert_array_equal(alone, results[0][3:4])


@pytest.mark.parametrize("cache", [1, 2])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_later_token_does_not_spoil_an_earlier_query(cache, value):
    arguments = batch([60], [60], "float32")
    clean = ops.paged_attention_prefill(*arguments)
    arguments[cache][arguments[3][0, 5], :, 0] = value  # Token 40.
    spoilt = ops.paged_attention_prefill(*arguments)
    assert ops.last_kernel().startswith("paged.")
    np.testing.assert_allclose(spoilt[:40], clean[:40], atol=1e-5)
    np.testing.assert_allclose(
        spoilt, ops.paged_attention_prefill(*arguments, **REFERENCE), atol=1e-5
    )
    assert not np.isfinite(spoilt[40:]).any()


@pytest.mark.parametrize("topk", [0, 2, 40, 5000])
@pytest.mark.parametrize("topp", [0.3, 1])
def test_sampling_from_a_large_vocabulary_with_ties(topk, topp):
    rng = np.random.default_rng(0)
    logits = (4 * rng.standard_normal(50_000)).round(1).astype(np.float32)
    for uniform in rng.uniform(0, 0.9, 10):
        token = ops.random_sample(logits, uniform, topp, topk, 0.8)
        assert ops.last_kernel().startswith("vector.")
        assert token == sampling.random_sample(logits.astype(np.float64), uniform, topp, topk, 0.8)


@pytest.mark.parametrize("options", [{}, REFERENCE])
@pytest.mark.parametrize("topk", [0, 50])
def test_a_masked_token_is_never_drawn(topk, options):
    logits = np.full(3000, -np.inf, np.float32)
    logits[[700, 2999]] = 1, 0
    drawn = [int(ops.random_sample(logits, u, 1, topk, 1, **options)) for u in (0, 0.7, 0.8, 1)]
    assert drawn == [700, 700, 2999, 2999]


def test_infiniops_forms_of_gelu_softmax_and_copy():
    x = np.random.default_rng(0).standard_normal((3, 5), np.float32)
    out, wide = np.empty_like(x), np.empty((2, 3, 5))
    np.testing.assert_array_equal(ops.gelu(x, "tanh", out), ops.gelu_tanh(x))
    np.testing.assert_array_equal(ops.gelu(x, "none", out), ops.gelu(x))
    np.testing.assert_array_equal(ops.softmax(x, 0, None, out), ops.softmax(x, 0))
    powers = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(
        ops.softmax(x, 0, wide.dtype, wide[0]), powers / powers.sum(0), 1e-14
    )
    np.testing.assert_array_equal(ops.copy(x, False, wide), [x, x])


@pytest.mark.parametrize("options", [{}, REFERENCE])
@pytest.mark.parametrize("window", [(-1, -1), (100, 0), (0, 0), (3, 120)])
@pytest.mark.parametrize("queries", [1, 150, 330])
def test_windows_and_their_sums_over_long_sequences(queries, window, options):
    rng = np.random.default_rng(0)
    q, k, v = (
        rng.standard_normal((n, h, 24), np.float32) for n, h in ((queries, 6), (300, 2), (300, 2))
    )
    slopes, sums = np.float32(rng.uniform(0, 0.1, 6)), np.empty((6, queries), np.float32)
    settings = {"window_size": window, "softcap": 3}
    expected = flash.attend(np.float64(q), np.float64(k), np.float64(v), slopes, **settings)
    starts = np.array([0, queries]), np.array([0, 300])
    out = ops.flash_attn_varlen_func(
        q, k, v, *starts, slopes, softmax_lse=sums, **settings, **options
    )
    np.testing.assert_allclose(out, expected[0], atol=1e-5)
    np.testing.assert_allclose(sums, expected[1], atol=1e-5)


def test_blocks_before_the_window_may_be_gone():
    rng = np.random.default_rng(0)
    q, (k, v) = rng.standard_normal((1, 1, 2, 8)), rng.standard_normal((2, 3, 4, 2, 8))
    settings = {"cache_seqlens": 11, "window_size": (5, 0)}
    whole = ops.flash_attn_with_kvcache(q, k, v, block_table=np.array([[0, 1, 2]]), **settings)
    k[0] = v[0] = k[1, 0] = v[1, 0] = np.nan
    rest = ops.flash_attn_with_kvcache(q, k, v, block_table=np.array([[-1, 1, 2]]), **settings)
    np.testing.assert_array_equal(rest, whole)


@pytest.mark.parametrize("queries", [1, 40])
def test_a_float32_query_reads_a_16_bit_cache(queries):
    q, *rest = batch([queries], [97], "float16")
    wide = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in rest]
    np.testing.assert_array_equal(
        ops.paged_attention_prefill(np.float32(q), *rest),
        ops.paged_attention_prefill(np.float32(q), *wide),
    )


@pytest.mark.parametrize(("name", "dtype"), [("fp8", "float8_e4m3fn"), ("fp8_e5m2", "float8_e5m2")])
def test_a_float8_cache_rounds_and_saturates(name, dtype):
    new = np.random.default_rng(0).standard_normal((1, 2, 8), np.float32)
    new[0, 0, 0], scales = -1e9, np.float32([0.5, 3])
    caches = np.zeros((2, 1, 1, 2, 8), np.uint8)
    ops.reshape_and_cache_flash(new, new, np.array([0]), scales, scales[:1], name, *caches)
    largest = float(ml_dtypes.finfo(dtype).max)
    for cache, scale in zip(caches, (scales[:, None], scales[0]), strict=True):
        expected = np.clip(new / scale, -largest, largest).astype(dtype)
        np.testing.assert_array_equal(cache[0], expected.view(np.uint8))


@pytest.mark.parametrize("options", [{}, REFERENCE])
@pytest.mark.parametrize(
    ("k", "p", "order", "kept"),
    [
        (0, 1, "joint", 5),
        (3, 1, "joint", 3),
        (0, 0.6, "joint", 2),
        (3, 0.8, "top_k_first", 2),
        (3, 0.8, "joint", 3),
    ],
)
def test_seeded_draws_follow_the_kept_probabilities(k, p, order, kept, options):
    shares, rows = np.array([0.5, 0.25, 0.125, 0.0625, 0.0625]), np.zeros(20_000, np.int32)
    draw = partial(
        ops.top_k_top_p_sampling_from_logits,
        np.log(shares, dtype=np.float32)[None],
        np.array([k]),
        np.float32([p]),
        rows,
        order,
        **options,
    )
    tokens = draw(seed=3, offset=0)
    np.testing.assert_allclose(
        np.bincount(tokens) / len(rows), shares[:kept] / shares[:kept].sum(), atol=0.01
    )
    np.testing.assert_array_equal(draw(seed=3, offset=0), tokens)
    assert (draw(seed=3, offset=1) != tokens).any()


def test_a_prepared_sampler_draws_anew():
    logits, first, second = np.zeros((64, 1000), np.float32), *np.zeros((2, 64), np.int32)
    sampler = ops.TopKTopPSampler(logits, None, None, first)
    sampler(logits, None, None, first)
    sampler(logits, None, None, second)
    assert (first != second).any()


@pytest.mark.parametrize("options", [{}, REFERENCE])
def test_states_may_be_float32_and_updated_in_place(options):
    t = Random("float16")
    inputs, states = stateful.delta_inputs(t, 2, 9, (20, 11)), t(2, 4, 11, 20, dtype="float32")
    wide = [np.float64(x) for x in (*inputs, states, states)]
    expected, _, final = stateful.gated_delta_rule(*wide)
    np.testing.assert_allclose(
        ops.gated_delta_rule(*inputs, states, states, **options), expected, atol=2e-3
    )
    np.testing.assert_allclose(states, final, atol=1e-5)


def test_transposed_convolution_is_the_adjoint():
    t = Random("float64")
    x, weight, settings = (
        t(2, 4, 8, 7),
        t(6, 2, 3, 2),
        {"stride": 2, "padding": [1, 0], "groups": 2},
    )
    y = ops.convolution(x, weight, **settings)
    back = ops.convolution(y, weight, transposed=True, output_padding=1, **settings)
    assert (x * back).sum() == pytest.approx((y * y).sum())


def test_embedding_limits_the_norm_of_its_result_alone():
    weight = np.float32([[3, 4], [0.3, 0.4]])
    np.testing.assert_allclose(
        ops.embedding(np.array([0, 1]), weight, max_norm=1), [[0.6, 0.8], [0.3, 0.4]], 1e-6
    )
    assert weight[0, 0] == 3


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_relu_keeps_a_negative_zero_on_every_kernel(dtype):
    zeros = np.full(70, -0.0, dtype)
    for options in ({}, REFERENCE):
        assert np.signbit(ops.relu(zeros, **options)).all()
        assert np.signbit(ops.multiply_add(zeros, -zeros, zeros, "relu", **options)).all()


def test_gemm_takes_the_index_that_infinicore_passes():
    a = np.eye(3, dtype=np.float32)
    ops.Operator.clear_cache()
    np.testing.assert_array_equal(ops.gemm(a, a, implementation_index=2), a)
    assert ops.last_kernel().startswith("gemm.")


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def append(**named):
    new, caches = ones(2, 1, 1, 4), ones(2, 2, 8, 1, 4)
    return ops.flash_attn_with_kvcache(new, *caches, new, new, **named)


def gptq(qweight, scales, zeros):
    packed = partial(ones, dtype=np.int32)
    return ops.dequantize_gptq(packed(*qweight), ones(*scales), packed(*zeros), packed(8))


def scaled_mm(depth, scale_a):
    a = ones(2, depth, dtype=np.int8)
    return ops.cutlass_scaled_mm(a, a.T, scale_a, ones(1))


HUGE = np.uint64([2**64 - 1])
X = ones(1, 1, 2, 4)
REFUSALS = {
    "topk is 3": lambda: ops.grouped_topk(ones(1, 4), ones(4), 2, 1, 3),
    "3 kept groups": lambda: ops.grouped_topk(ones(1, 4), ones(4), 2, 3, 1),
    r"qweight must .*\[4, 8\]": lambda: gptq((4, 8), (1, 8), (1, 1)),
    r"qweight must .*\[1, 1\]": lambda: gptq((1, 1), (1, 8), (1, 1)),
    "zeros must": lambda: gptq((1, 8), (1, 8), (5, 3)),
    "cache_seqlens must have an integer": lambda: append(cache_seqlens=ones(2)),
    "one row in cache_batch_idx": lambda: append(cache_seqlens=1, cache_batch_idx=np.int32([1, 1])),
    "int32 holds": lambda: scaled_mm(2**17, ones(1)),
    "scale_a must": lambda: scaled_mm(4, ones(1, 2)),
    "slot_mapping": lambda: ops.paged_caching(*ones(2, 1, 1, 4), HUGE, *ones(2, 1, 1, 2, 4)),
    "topk_ids": lambda: ops.moe_align_block_size(HUGE[None], None, 2, 4),
    "cu_seqlens_k": lambda: ops.flash_attn_varlen_func(
        X[0], X, X, np.int32([0, 1]), np.int32([-5, -4]), block_table=np.int32([[0]])
    ),
    "w1 has 3 outputs": lambda: ops.fused_moe(
        ones(1, 2), np.int32([[0]]), ones(1, 1), ones(1, 3, 2), ones(1, 2, 2)
    ),
    "int8 cannot hold": lambda: ops.fill(ones(2, dtype=np.int8), 300),
    "scale is NaN": lambda: ops.scaled_dot_product_attention(X, X, X, scale=np.nan),
    "key must be float16": lambda: ops.scaled_dot_product_attention(
        np.float16(X), X, X, ones(2, 2)
    ),
    "multiplied in float32": lambda: ops.linear_mxfp4(
        ones(1, 32, dtype=np.float64), ones(1, 16, dtype=np.uint8), ones(1, 1, dtype=np.uint8)
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_arguments_that_do_not_fit_each_other_are_refused(message):
    with pytest.raises(infini.Error, match=message):
        REFUSALS[message]()


def test_a_fourth_tensor_is_the_mask_even_if_it_could_be_the_output():
    q = np.random.default_rng(0).standard_normal((1, 2, 4, 4), np.float32)
    mask = np.zeros_like(q)
    mask[..., 1:] = -np.inf
    result = ops.scaled_dot_product_attention(q, q, q, mask)
    np.testing.assert_allclose(result, np.broadcast_to(q[:, :, :1], q.shape), 1e-6)


@pytest.mark.parametrize("queries", [1, 2, 3])
def test_the_first_causal_query_sees_only_the_first_value(queries):
    values = np.float32([[1], [np.nan]])
    result = ops.scaled_dot_product_attention(ones(queries, 1), ones(2, 1), values, is_causal=True)
    np.testing.assert_array_equal(result[:, 0], [1, np.nan, np.nan][:queries])


@pytest.mark.parametrize("score", [np.inf, -np.inf, np.nan])
def test_a_dropped_group_gives_no_expert(score):
    scores = np.float32([[0.1, 0.2, 0, score, 0.8, 0.9]])
    assert ops.grouped_topk(scores, np.zeros(6, np.float32), 2, 1, 3)[1].tolist() == [[5, 4, 3]]


def test_nan_does_not_win_the_sigmoid_routing():
    assert ops.topk_sigmoid(np.float32([[1, np.nan, 3]]), topk=2)[1].tolist() == [[2, 0]]
