"""What the records of the serving operators cannot say: unused memory, NaN and extremes."""

import numpy as np
import pytest
from infini import ops
from infini.testing.records import serving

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
        assert token == serving.random_sample(logits.astype(np.float64), uniform, topp, topk, 0.8)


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
