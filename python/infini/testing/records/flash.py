"""Attention as FlashAttention and PyTorch spell it."""

from functools import partial
from typing import Any

import numpy as np

from infini.testing.record import CPU_GEMM, FLOATS, Array, Call, Kernels, Random, Record
from infini.testing.records.serving import ATTENTION, attention_record, slopes_for


def attend(
    q: Array,
    k: Array,
    v: Array,
    slopes: Array | None = None,
    *,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    softcap: float = 0,
) -> tuple[Array, Array]:
    """One sequence, as [tokens, heads, size]. Also gives the logarithms of the softmax's sums."""
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = np.einsum("qhd,khd->hqk", q, k) * (softmax_scale or q.shape[-1] ** -0.5)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    ahead = np.arange(len(k)) - np.arange(len(k) - len(q), len(k))[:, None]
    if slopes is not None:
        scores = scores - slopes[:, None, None] * abs(ahead)
    left, right = window_size[0], 0 if causal else window_size[1]
    is_seen = ((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right))
    powers = np.where(is_seen, np.exp(scores), 0)
    sums = np.where(is_seen.any(-1), powers.sum(-1), np.inf)
    return np.einsum("hqk,khd->qhd", powers / sums[..., None], v), np.log(sums)


def rows_of(cache: Array, blocks: Array) -> Array:
    return cache[blocks].reshape(-1, *cache.shape[2:])


def flash_attn_varlen_func(
    q: Array,
    k: Array,
    v: Array,
    q_starts: Array,
    k_starts: Array,
    *,
    alibi_slopes: Array | None = None,
    block_table: Array | None = None,
    **settings: Any,
) -> Array:
    out = np.zeros((*q.shape[:2], v.shape[-1]))
    for index in range(len(q_starts) - 1):
        queries, (begin, end) = slice(*q_starts[index : index + 2]), k_starts[index : index + 2]
        own = [
            x[begin:end] if block_table is None else rows_of(x, block_table[index])[: end - begin]
            for x in (k, v)
        ]
        slopes = None if alibi_slopes is None else alibi_slopes[index]
        out[queries] = attend(q[queries], own[0], own[1], slopes, **settings)[0]
    return out


def varlen_samples(t: Random) -> list[Call]:
    starts = np.array([0, 20, 21, 25], np.int32), np.array([0, 130, 139, 141], np.int32)
    packed = t(26, 4, 19), t(141, 2, 19), t(141, 2, 21), *starts
    table = t.integers(3, 19, low=0, high=5, dtype="int32")
    slopes = slopes_for(t, 12).reshape(3, 4)
    return [
        Call(*packed, causal=True, softmax_scale=0.125),
        Call(*packed, window_size=(7, 2), alibi_slopes=slopes, softcap=2),
        Call(packed[0], t(5, 7, 1, 19), t(5, 7, 1, 8), *starts, block_table=table),
    ]


def bad_varlen(t: Random) -> list[tuple[Call, str]]:
    tensors, good = (t(3, 2, 8), t(5, 2, 8), t(5, 2, 8)), np.array([0, 1, 3])
    return [
        (Call(*tensors, good, np.array([0, 2, 6])), "cu_seqlens_k holds 6"),
        (Call(*tensors, good, np.array([0, 4, 3])), "cu_seqlens_k holds 4"),
        (Call(*tensors, np.array([0, 1, 4]), good), "cu_seqlens_q holds 4"),
        (Call(*tensors, good, good, dropout_p=0.1), "dropout_p"),
        (Call(*tensors, good, good, window_size=(1, 2, 3)), "window_size"),
        (Call(*tensors, good, good, return_attn_probs=True), "softmax_lse"),
    ]


def rotated(x: Array, cosines: Array, sines: Array, is_interleaved: bool) -> Array:
    """For x [tokens, heads, size], and a row of each table per token."""
    pairs, out = cosines.shape[-1], x.copy()
    first = slice(0, 2 * pairs, 2) if is_interleaved else slice(pairs)
    second = slice(1, 2 * pairs, 2) if is_interleaved else slice(pairs, 2 * pairs)
    out[..., first] = x[..., first] * cosines[:, None] - x[..., second] * sines[:, None]
    out[..., second] = x[..., second] * cosines[:, None] + x[..., first] * sines[:, None]
    return out


def flash_attn_with_kvcache(q: Array, k_cache: Array, v_cache: Array, **named: Any) -> Any:
    caches, out = [k_cache.copy(), v_cache.copy()], np.zeros((*q.shape[:3], v_cache.shape[-1]))
    new = [named.pop(name, None) for name in ("k", "v")]
    tables = [named.pop(name, None) for name in ("rotary_cos", "rotary_sin")]
    is_interleaved = named.pop("rotary_interleaved", True)
    lengths = np.broadcast_to(named.pop("cache_seqlens", k_cache.shape[1]), len(q))
    blocks = named.pop("block_table", named.pop("cache_batch_idx", np.arange(len(q)))[:, None])
    begins = named.pop("cache_leftpad", np.zeros(len(q), int))
    for index, query in enumerate(q):
        own, end = query, lengths[index]
        if new[0] is not None:
            added = [x[index] for x in new]
            at = end + np.arange(len(added[0]))
            if tables[0] is not None:
                added[0] = rotated(added[0], tables[0][at], tables[1][at], is_interleaved)
                turns = at if named.get("causal") else at[:1]
                own = rotated(query, tables[0][turns], tables[1][turns], is_interleaved)
            for cache, x in zip(caches, added, strict=True):
                cache[blocks[index, at // cache.shape[1]], at % cache.shape[1]] = x
            end += len(at)
        keys, values = (rows_of(cache, blocks[index])[begins[index] : end] for cache in caches)
        out[index] = attend(own, keys, values, **named)[0]
    return out, *caches


def kvcache_samples(t: Random) -> list[Call]:
    """The rotations are exact in every type, so that the caches are."""
    q, k, v = (t.fractions(2, 3, heads, 12, denominator=8) for heads in (4, 2, 2))
    tables = {name: t.fractions(40, 4, denominator=2) for name in ("rotary_cos", "rotary_sin")}
    dense, paged = (t(3, 20, 2, 12), t(3, 20, 2, 12)), (t(6, 5, 2, 12), t(6, 5, 2, 12))
    new = {"k": k, "v": v, "cache_seqlens": np.array([9, 4], np.int32), "softmax_scale": 0.0625}
    table = np.array([[4, 0, 2], [1, 5, 3]], np.int32)
    return [
        Call(q, *dense),
        Call(
            q,
            *dense,
            cache_seqlens=7,
            cache_batch_idx=np.array([2, 0], np.int32),
            window_size=(2, 0),
        ),
        Call(q, *dense, **new, **tables, cache_leftpad=np.array([3, 0], np.int32)),
        Call(q, *paged, **new, **tables, block_table=table, causal=True, rotary_interleaved=False),
    ]


def bad_kvcache(t: Random) -> list[tuple[Call, str]]:
    tensors, new = (t(2, 1, 2, 8), t(2, 4, 2, 8), t(2, 4, 2, 8)), t(2, 2, 2, 8)
    return [
        (Call(*tensors, cache_seqlens=5), "cache_seqlens holds 5"),
        (Call(*tensors, k=new, v=new, cache_seqlens=3), "cache_seqlens holds 3"),
        (Call(*tensors, k=new, cache_seqlens=1), "k needs v"),
        (Call(*tensors, cache_batch_idx=np.array([0, 2])), "cache_batch_idx holds 2"),
        (Call(*tensors, cache_leftpad=np.array([0, 5])), "cache_leftpad holds 5"),
        (
            Call(*tensors, k=new, v=new, cache_seqlens=1, block_table=np.array([[0], [-1]])),
            "block_table holds -1",
        ),
    ]


def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    *,
    attn_mask: Array | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    powers = np.exp(query @ key.swapaxes(-1, -2) * (scale or query.shape[-1] ** -0.5))
    if attn_mask is not None:
        powers = powers * (attn_mask if attn_mask.dtype == bool else np.exp(attn_mask))
    if is_causal:
        powers = np.tril(powers)
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300) @ value


def sdpa_samples(t: Random) -> list[Call]:
    q, k, v = t(2, 4, 5, 8), t(2, 4, 7, 8), t(2, 4, 7, 6)
    return [
        Call(q, k[:1], v[:1], attn_mask=t(5, 7), scale=0.25),
        Call(q, k[:, :2], v[:, :2], attn_mask=t(4, 1, 7, dtype="bool"), enable_gqa=True),
        Call(q, k, v, is_causal=True),
        Call(q, k[:, :, :3], v[:, :, :3], is_causal=True),
    ]


flash_record = partial(attention_record, has_rising_input=True)

RECORDS = [
    flash_record(
        "flash_attn_varlen_func", flash_attn_varlen_func, samples=varlen_samples, bad=bad_varlen
    ),
    flash_record(
        "flash_attn_with_kvcache",
        flash_attn_with_kvcache,
        samples=kvcache_samples,
        bad=bad_kvcache,
        updates=(1, 2),
    ),
    Record(
        "scaled_dot_product_attention",
        scaled_dot_product_attention,
        samples=sdpa_samples,
        bad=lambda t: [
            (Call(t(2, 8), t(3, 8), t(3, 8), dropout_p=0.5), "dropout_p"),
            (Call(t(2, 8), t(3, 8), t(3, 8), attn_mask=t(2, 3), is_causal=True), "attn_mask"),
            (Call(t(4, 2, 8), t(2, 3, 8), t(2, 3, 8)), "query"),
        ],
        dtypes=FLOATS,
        tolerance=ATTENTION,
        cpu=CPU_GEMM,
        cuda=Kernels("split_keys", "products"),
    ),
]
