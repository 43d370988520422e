"""Attention and rotary position embedding (RoPE)."""

from typing import Any

import numpy as np

from infini.testing.record import (
    CPU_GEMM,
    CPU_VECTOR,
    FLOATS,
    TUNED,
    Array,
    Call,
    Kernels,
    Random,
    Record,
    Tolerance,
)
from infini.testing.records.normalization import softmax

ATTENTION = Tolerance(32, "exp magnifies the rounding of the scores", terms=2)
ROTATION = Tolerance(2, "two products round before a sum that may cancel", terms=4)


def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    scale: float | None = None,
    causal: bool = False,
) -> Any:
    if query.ndim > 2:  # Grouped-query attention (GQA): several query heads share a KV head.
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (scale or query.shape[-1] ** -0.5)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        queries, keys = scores.shape[-2:]
        scores = np.where(np.tri(queries, keys, keys - queries), scores, -np.inf)
    has_no_key = np.isneginf(scores).all(-1, keepdims=True)
    return np.where(has_no_key, 0, softmax(np.where(has_no_key, 0, scores))) @ value


def rope(
    x: Array,
    positions: Array,
    cos: Array,
    sin: Array,
    interleaved: bool = False,
    inverse: bool = False,
) -> Array:
    pairs = cos.shape[1]
    first = slice(0, None, 2) if interleaved else slice(0, pairs)
    second = slice(1, None, 2) if interleaved else slice(pairs, None)
    rotation = (cos + (-1j if inverse else 1j) * sin)[positions][..., None, :]
    rotated = (x[..., first] + 1j * x[..., second]) * rotation
    result = np.empty_like(x)
    result[..., first], result[..., second] = rotated.real, rotated.imag
    return result


def rope_samples(t: Random) -> list[Call]:
    def sample(position_type: str, interleaved: bool) -> Call:
        positions = t.integers(3, low=0, high=9, dtype=position_type)
        return Call(t(2, 3, 4, 38), positions, t(9, 19), t(9, 19), interleaved)

    return [sample("int32", False), sample("uint8", True)]


def rotary_embedding(
    positions: Array,
    query: Array,
    key: Array | None,
    cache: Array,
    head_size: int,
    is_neox: bool,
    offset: int = 0,
    inverse: bool = False,
) -> tuple[Array, ...]:
    cos, sin = np.split(cache, 2, 1)

    def rotate(x: Array) -> Array:
        head_count = x.size // max(positions.size, 1) // head_size
        heads = x.reshape(*positions.shape, head_count, head_size).copy()
        part = heads[..., offset : offset + cache.shape[1]]
        part[...] = rope(part, positions, cos, sin, not is_neox, inverse)
        return heads.reshape(x.shape)

    return tuple(rotate(x) for x in (query, key) if x is not None)


def rotary_embedding_samples(t: Random) -> list[Call]:
    def positions(*shape: int) -> Array:
        return t.integers(*shape, low=0, high=9)

    table_type = "float32" if t.dtype in TUNED else t.dtype
    return [
        Call(positions(5), t(5, 4 * 36), t(5, 2 * 36), t(9, 36), 36, True),
        Call(positions(2, 3), t(2, 3, 4, 40), t(2, 3, 1, 40), t(9, 34), 40, False, 4),
        Call(positions(3), t(3, 2, 8), None, t(9, 6, dtype=table_type), 8, True, 2, True),
        Call(positions(0), t(0, 2, 8), t(0, 8), t(9, 8), 8, False),
    ]


RECORDS = [
    Record(
        "attention",
        attention,
        samples=lambda t: [
            Call(t(5, 8), t(7, 8), t(7, 3)),
            Call(t(2, 4, 9, 16), t(2, 2, 20, 16), t(2, 2, 20, 18), causal=True),
            Call(t(4, 1, 16), t(1, 40, 16), t(1, 40, 16), t(40), 0.125),
            Call(t(2, 6, 8), t(2, 6, 8), t(2, 6, 8), t(6, 6, dtype="bool") | (np.arange(6) == 0)),
            Call(t(2, 12, 8), t(2, 12, 8), t(2, 12, 8), np.arange(12) > 2, causal=True),
            Call(t(2, 0, 8), t(2, 3, 8), t(2, 3, 8)),
        ],
        bad=lambda t: [
            (Call(t(3, 2, 8), t(2, 2, 8), t(2, 2, 8)), "heads of key"),
            (Call(t(2, 8), t(3, 8), t(3, 8), t(2, 2)), "mask"),
        ],
        dtypes=FLOATS,
        tolerance=ATTENTION,
        cpu=CPU_GEMM,
        # The shapes decide between the first two. The third is the name for an empty result.
        cuda=Kernels("products", "split_keys", "attention"),
    ),
    Record(
        "rope",
        rope,
        samples=rope_samples,
        bad=lambda t: [
            (Call(t(2, 1, 4), np.array([0, 9]), t(9, 2), t(9, 2)), "positions holds 9"),
            (Call(t(2, 1, 4), np.array([0, 1]), t(9, 2), t(8, 2)), "sin"),
        ],
        dtypes=FLOATS,
        tolerance=ROTATION,
        cpu=CPU_VECTOR,
        cuda=Kernels("rope"),
        in_place=(0,),
    ),
    Record(
        "rotary_embedding",
        rotary_embedding,
        samples=rotary_embedding_samples,
        bad=lambda t: [
            (Call(np.array([0, -1]), t(2, 8), t(2, 8), t(9, 8), 8, True), "positions holds -1"),
            (Call(np.array([0, 1]), t(2, 8), t(2, 9), t(9, 8), 8, True), "key must add"),
            (Call(np.array([0]), t(2, 8), None, t(9, 8), 8, True), "query must add"),
            (
                Call(np.array([0]), t(1, 8), t(1, 8, dtype="float16"), t(9, 8), 8, True),
                "key is float16",
            ),
            (Call(np.array([0, 1]), t(2, 8), None, t(9, 8), 8, True, 2), "rope_dim_offset 2"),
        ],
        dtypes=FLOATS,
        tolerance=ROTATION,
        cpu=CPU_VECTOR,
        cuda=Kernels("rope"),
        outputs=(),
        updates=(1, 2),
    ),
]
