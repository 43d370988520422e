"""InfiniTensor's own operators, in standard ONNX. All but Silu compute in float32."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from pyinfinitensor._nodes import Nodes

#: For CastLike. All but Silu need it.
OLDEST_OPSET = 15

_RMS_EPSILON = np.float32(1e-5)
_ROPE_BASE = 10000.0
_ROPE_HEAD_SIZE = 128


def _wide(nodes: Nodes, x: str) -> str:
    return nodes.Cast(x, to=TensorProto.FLOAT)


def silu(nodes: Nodes, x: str) -> str:
    return nodes.Mul(x, nodes.Sigmoid(x))


def rms_norm(nodes: Nodes, x: str, weight: str) -> str:
    wide = _wide(nodes, x)
    squares = nodes.Mul(wide, wide)
    mean = (
        nodes.ReduceMean(squares, [-1])
        if nodes.opset >= 18
        else nodes.ReduceMean(squares, axes=[-1])
    )
    normal = nodes.Div(wide, nodes.Sqrt(nodes.Add(mean, _RMS_EPSILON)))
    return nodes.CastLike(nodes.Mul(normal, _wide(nodes, weight)), x)


def rope(nodes: Nodes, positions: str, x: str) -> str:
    """x is [batch, tokens, heads * 128]. Element j of a head turns with element j + 64."""
    half = _ROPE_HEAD_SIZE // 2
    frequencies = (_ROPE_BASE ** -(np.arange(half) / half)).astype(np.float32)
    angles = nodes.Mul(nodes.Unsqueeze(_wide(nodes, positions), [2, 3]), frequencies)
    cos, sin = nodes.Cos(angles), nodes.Sin(angles)
    heads = nodes.Reshape(_wide(nodes, x), [0, 0, -1, _ROPE_HEAD_SIZE])
    first, second = nodes.add("Split", [heads, [half, half]], 2, axis=-1)
    turned = nodes.Concat(
        nodes.Sub(nodes.Mul(first, cos), nodes.Mul(second, sin)),
        nodes.Add(nodes.Mul(second, cos), nodes.Mul(first, sin)),
        axis=-1,
    )
    return nodes.CastLike(nodes.Reshape(turned, nodes.Shape(x)), x)


def attention_kv_cache(
    nodes: Nodes, keys: str, values: str, query: str, key: str, value: str, positions: str
) -> str:
    """Writes one token into caches of [batch, heads, places, size], and attends up to it.

    The first of the positions serves the whole batch.
    """
    count = nodes.Gather(nodes.Shape(keys), 2)
    places = nodes.Range(0, count, 1)
    first = nodes.Gather(nodes.Reshape(nodes.Cast(positions, to=TensorProto.INT64), [-1]), 0)
    # Gather reports a position that is out of range, but would count a negative one from the end.
    index = nodes.Where(nodes.Less(first, 0), nodes.Sub(first, count), first)
    position = nodes.Gather(places, index)
    is_new = nodes.Unsqueeze(nodes.Equal(places, position), [1])
    is_seen = nodes.LessOrEqual(places, position)
    new_keys, new_values = nodes.Where(is_new, key, keys), nodes.Where(is_new, value, values)
    nodes.updates = {new_keys: keys, new_values: values}

    size = _wide(nodes, nodes.Gather(nodes.Shape(query), 3))
    transposed = nodes.Transpose(_wide(nodes, new_keys), perm=[0, 1, 3, 2])
    scores = nodes.Div(nodes.MatMul(_wide(nodes, query), transposed), nodes.Sqrt(size))
    weights = nodes.Softmax(nodes.Where(is_seen, scores, np.float32(-np.inf)), axis=-1)
    # The unused places may hold anything, even NaN.
    seen = nodes.Where(nodes.Unsqueeze(is_seen, [1]), _wide(nodes, new_values), np.float32(0))
    return nodes.CastLike(nodes.MatMul(weights, seen), query)


EXPANSIONS: dict[str, Callable[..., str]] = {
    "AttentionKVCache": attention_kv_cache,
    "RMSNorm": rms_norm,
    "RoPE": rope,
    "Silu": silu,
}
