"""KV caches in blocks, attention over them, and embedding."""

from functools import partial
from typing import Any

import numpy as np

from infini.testing.record import (
    ALL,
    CPU_COPY,
    EXACT,
    FLOATS,
    Array,
    Call,
    Kernels,
    Random,
    Record,
    Tolerance,
)
from infini.testing.records.normalization import softmax

ATTENTION = Tolerance(32, "exp magnifies the rounding of the scores", terms=2)


def paged_caching(k: Array, v: Array, slots: Array, k_cache: Array, v_cache: Array) -> Any:
    caches = k_cache.copy(), v_cache.copy()
    for new, cache in zip((k, v), caches, strict=True):
        for token in np.flatnonzero(slots >= 0):
            block, row = divmod(slots[token], cache.shape[2])
            cache[block, :, row] = new[token]
    return caches


def kv_caching(k: Array, v: Array, past: Array, k_cache: Array, v_cache: Array) -> Any:
    caches = k_cache.copy(), v_cache.copy()
    for new, cache in zip((k, v), caches, strict=True):
        for sequence, start in enumerate(past):
            cache[sequence, :, start : start + new.shape[2]] = new[sequence]
    return caches


def paged_attention_prefill(
    q: Array,
    k_cache: Array,
    v_cache: Array,
    tables: Array,
    lengths: Array,
    starts: Array,
    slopes: Array | None = None,
    scale: float | None = None,
) -> Array:
    out = np.zeros((*q.shape[:2], v_cache.shape[-1]))
    for sequence, length in enumerate(lengths):
        tokens = np.arange(starts[sequence], starts[sequence + 1])
        if length == 0 or tokens.size == 0:
            continue
        block, row = np.divmod(np.arange(length), k_cache.shape[2])
        keys, values = (
            np.repeat(cache[tables[sequence, block], :, row], q.shape[1] // cache.shape[1], 1)
            for cache in (k_cache, v_cache)
        )
        scores = np.einsum("qhd,khd->hqk", q[tokens], keys) * (scale or q.shape[-1] ** -0.5)
        distance = np.arange(length) - np.arange(length - tokens.size, length)[:, None]
        if slopes is not None:
            scores = scores + slopes[:, None, None] * distance
        weights = softmax(np.where(distance <= 0, scores, -np.inf))
        out[tokens] = np.einsum("hqk,khd->qhd", weights, values)
    return out


def paged_attention(*arguments: Any, **named: Any) -> Array:
    starts = np.arange(len(arguments[0]) + 1)
    with_starts = [*arguments[:5], starts, *arguments[5:]]
    return paged_attention_prefill(*with_starts, **named)


def paged_inputs(
    t: Random, tokens: int, lengths: list[int], heads: tuple[int, int], sizes: tuple[int, int]
) -> list[Array]:
    """q, the caches, the tables and the lengths, for blocks of 7 rows."""
    blocks = max(lengths) // 7 + 2
    return [
        t(tokens, heads[0], sizes[0]),
        *(t(blocks, heads[1], 7, size) for size in sizes),
        t.integers(len(lengths), blocks, low=0, high=blocks, dtype="int32"),
        np.array(lengths, "int32"),
    ]


def slopes_for(t: Random, heads: int) -> Array:
    return t(heads, low=0, high=0.5, dtype="float32")


def decode_samples(t: Random) -> list[Call]:
    return [
        Call(*paged_inputs(t, 3, [40, 0, 7], (2, 2), (64, 64)), None),
        Call(*paged_inputs(t, 2, [19, 1], (22, 2), (21, 83)), slopes_for(t, 22), scale=0.125),
        Call(*paged_inputs(t, 1, [35], (6, 1), (16, 3)), None),
    ]


def prefill_samples(t: Random) -> list[Call]:
    mixed = paged_inputs(t, 50, [110, 9, 5, 0], (6, 2), (21, 19))
    return [
        Call(*mixed, np.array([0, 45, 47, 47, 48]), slopes_for(t, 6)),
        Call(*paged_inputs(t, 70, [70], (1, 1), (16, 16)), np.array([0, 70]), None, scale=0.125),
    ]


def bad_attention(t: Random, *starts: Array) -> list[tuple[Call, str]]:
    q, k, v, tables, lengths = paged_inputs(t, 2, [9, 3], (4, 2), (8, 8))
    return [
        (Call(q, k, v, tables + 3, lengths, *starts), "block_tables holds"),
        (Call(q, k, v, tables - 3, lengths, *starts), "block_tables holds -"),
        (Call(q, k, v, tables, lengths + 13, *starts), "seq_lens holds 22"),
        (Call(q, k, v, tables, -lengths, *starts), "seq_lens holds -"),
        (Call(q[:, :3], k, v, tables, lengths, *starts), "q has 3 heads"),
        (Call(q, k, v[:1], tables, lengths, *starts), "v_cache"),
    ]


def bad_prefill(t: Random) -> list[tuple[Call, str]]:
    inputs = paged_inputs(t, 5, [9, 3], (4, 2), (8, 8))
    wrong = ([1, 2, 3], [0, 3, 2], [0, 3, 6])
    return [
        *bad_attention(t, np.arange(3)),
        *((Call(*inputs, np.array(starts)), "cum_seq_lens_q holds") for starts in wrong),
        (Call(*inputs, np.array([0, 1, 5])), "seq_lens holds 3"),
    ]


def caching_call(t: Random, slots: list[int]) -> Call:
    new = t(len(slots), 2, 19), t(len(slots), 2, 5)
    return Call(*new, np.array(slots, "int64"), t(3, 2, 4, 19), t(3, 2, 4, 5))


def dense_caching_call(t: Random, past: list[int], tokens: int) -> Call:
    new = t(2, 3, tokens, 19), t(2, 3, tokens, 5)
    return Call(*new, np.array(past, "int32"), t(2, 3, 6, 19), t(2, 3, 6, 5))


def reshape_and_cache_flash(k: Array, v: Array, slots: Array, *rest: Any) -> Any:
    caches = paged_caching(k, v, slots, *(cache.swapaxes(1, 2) for cache in rest[-2:]))
    return tuple(cache.swapaxes(1, 2) for cache in caches)


def reshape_and_cache(k: Array, v: Array, k_cache: Array, v_cache: Array, slots: Array) -> Any:
    k_cache, v_cache = k_cache.copy(), v_cache.copy()
    for token in np.flatnonzero(slots >= 0):
        block, row = divmod(slots[token], v_cache.shape[3])
        k_cache[block, :, :, row] = k[token].reshape(k.shape[1], -1, k_cache.shape[4])
        v_cache[block, :, :, row] = v[token]
    return k_cache, v_cache


def in_rows(t: Random, *slots: int) -> Call:
    new = t(len(slots) + 1, 2, 19), t(len(slots) + 1, 2, 5)
    return Call(*new, np.array(slots), None, None, "auto", t(3, 4, 2, 19), t(3, 4, 2, 5))


def in_columns(t: Random, *slots: int) -> Call:
    new = t(len(slots), 2, 12), t(len(slots), 2, 5)
    return Call(*new, t(3, 2, 3, 4, 4), t(3, 2, 5, 4), np.array(slots))


caching_record = partial(
    Record,
    dtypes=FLOATS,
    tolerance=EXACT,
    outputs=(),
    updates=(3, 4),
    cpu=CPU_COPY,
    cuda=Kernels("cache", dtypes=FLOATS),
)
attention_record = partial(
    Record, dtypes=FLOATS, tolerance=ATTENTION, cpu=Kernels("paged"), cuda=Kernels("paged")
)

RECORDS = [
    caching_record(
        "paged_caching",
        paged_caching,
        samples=lambda t: [caching_call(t, slots) for slots in ([11, -1, 0, 5], [])],
        bad=lambda t: [(caching_call(t, [0, 12]), "slot_mapping holds 12")],
    ),
    caching_record(
        "kv_caching",
        kv_caching,
        samples=lambda t: [dense_caching_call(t, [4, 0], 2), dense_caching_call(t, [3, 5], 1)],
        bad=lambda t: [
            (dense_caching_call(t, [0, 5], 2), "past_kv_lengths holds 5"),
            (dense_caching_call(t, [0, -1], 2), "past_kv_lengths holds -1"),
        ],
    ),
    caching_record(
        "reshape_and_cache_flash",
        reshape_and_cache_flash,
        samples=lambda t: [in_rows(t, 11, -1, 0, 5)],
        bad=lambda t: [(in_rows(t, 0, 12), "slot_mapping holds 12")],
        updates=(6, 7),
    ),
    caching_record(
        "reshape_and_cache",
        reshape_and_cache,
        samples=lambda t: [in_columns(t, 11, -1, 0, 5)],
        bad=lambda t: [(in_columns(t, 0, 12), "slot_mapping holds 12")],
        updates=(2, 3),
    ),
    attention_record("paged_attention", paged_attention, samples=decode_samples, bad=bad_attention),
    attention_record(
        "paged_attention_prefill",
        paged_attention_prefill,
        samples=prefill_samples,
        bad=bad_prefill,
        has_rising_input=True,
    ),
    Record(
        "embedding",
        lambda indices, weight: weight[indices],
        samples=lambda t: [
            Call(t.integers(*shape, low=0, high=9, dtype=dtype), t(9, 37))
            for shape, dtype in (((2, 3), "int32"), ((5,), "int64"))
        ],
        bad=lambda t: [(Call(np.array([index]), t(9, 2)), "input holds") for index in (-1, 9)],
        dtypes=ALL,
        tolerance=EXACT,
        cpu=Kernels("indexed", dtypes=ALL),
        cuda=Kernels("gather", dtypes=ALL),
    ),
]
