"""Routing tokens to experts, and the experts' layers."""

from functools import partial
from typing import Any

import numpy as np

from infini.testing.record import (
    CPU_GEMM,
    CPU_VECTOR,
    EXACT,
    TUNED,
    Array,
    Call,
    Kernels,
    Random,
    Record,
    Tolerance,
)
from infini.testing.records.normalization import softmax
from infini.testing.records.quantized import mxfp4, mxfp4_dequantize


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def route(scores: Array, ranks: Array, count: int, renormalize: bool) -> tuple[Array, Array]:
    experts = np.argsort(-ranks, 1, kind="stable")[:, :count]
    weights = np.take_along_axis(scores, experts, 1)
    return weights / (weights.sum(1, keepdims=True) if renormalize else 1), experts


def topk_routing(scoring: Any, *arguments: Any, topk: int, routed_scaling_factor: float = 1) -> Any:
    logits, bias, is_padding, renormalize = arguments
    scores = scoring(logits)
    weights, experts = route(scores, scores + (0 if bias is None else bias), topk, renormalize)
    if is_padding is not None:
        experts[is_padding] = -1
    return weights * routed_scaling_factor, experts, np.arange(experts.size).reshape(topk, -1).T


def routing_samples(t: Random, **named: Any) -> list[Call]:
    return [
        Call(
            t(5, 37),
            t(37, low=0, high=0.1, dtype="float32"),
            t(5, dtype="bool"),
            True,
            topk=3,
            **named,
        ),
        Call(t.fractions(3, 16, denominator=1), None, None, False, topk=6),
    ]


def grouped_topk(
    scores: Array, bias: Array, groups: int, kept: int, topk: int, **named: Any
) -> Any:
    scores = sigmoid(scores) if named.get("scoring_func") else scores
    ranks = (scores + bias).reshape(len(scores), groups, -1)
    order = np.argsort(-np.sort(ranks)[..., -2:].sum(-1), kind="stable")
    ranks = np.where(np.argsort(order)[..., None] < kept, ranks, -np.inf).reshape(scores.shape)
    weights, experts = route(scores, ranks, topk, named.get("renormalize", False))
    return weights * named.get("routed_scaling_factor", 1), experts


def grouped_samples(t: Random) -> list[Call]:
    """Ranks are rounded to the type of the scores, so those of 16 bits must be exact."""
    exact = abs(t.fractions(4, 24, denominator=8)), t.fractions(24, denominator=8)
    samples = [Call(*exact, 4, 2, 5, routed_scaling_factor=2.5)]
    if t.dtype == "float32":
        samples.append(Call(t(4, 24), t(24), 3, 1, 2, renormalize=True, scoring_func=1))
    return samples


def mapped(ids: Array, expert_map: Array | None) -> Array:
    return ids if expert_map is None else np.where(ids < 0, -1, expert_map[ids])


def moe_sum(x: Array, ids: Array | None = None, expert_map: Array | None = None) -> Any:
    return (x if ids is None else np.where(mapped(ids, expert_map)[..., None] < 0, 0, x)).sum(1)


def moe_align_block_size(ids: Array, expert_map: Array | None, count: int, block: int) -> Any:
    experts, positions, owners = mapped(ids, expert_map).ravel(), [], []
    for expert in range(count):
        own = list(np.flatnonzero(experts == expert))
        positions += own + [ids.size] * (-len(own) % block)
        owners += [expert] * -(-len(own) // block)
    room, used = ids.size + min(ids.size, count) * (block - 1), len(positions)
    return (
        positions + [ids.size] * (room - used),
        owners + [-1] * (-(-room // block) - len(owners)),
        [used],
    )


def fused_moe(
    x: Array, experts: Array, scales: Array, *layers: Any, activation: str = "swiglu"
) -> Any:
    w1, w2, b1, b2 = layers
    hidden = np.einsum("tkoi,ti->tko", w1[experts], x) + (0 if b1 is None else b1[experts])
    gate, up = np.split(hidden, 2, -1)
    active = {
        "silu": hidden * sigmoid(hidden),
        "swiglu": gate * sigmoid(gate) * up,
        "situglu": 4 * np.tanh(gate / 4) * sigmoid(gate) * 25 * np.tanh(up / 25),
    }[activation]
    each = np.einsum("tkoi,tki->tko", w2[experts], active) + (0 if b2 is None else b2[experts])
    return (each * scales[..., None]).sum(1)


def fused_moe_mxfp4(x: Array, experts: Array, scales: Array, *weights: Array) -> Any:
    w1, w2 = mxfp4_dequantize(*weights[:2]), mxfp4_dequantize(*weights[2:])
    return fused_moe(x, experts, scales, w1, w2, None, None)


def tokens(t: Random, size: int, high: int = 3) -> tuple[Array, Array, Array]:
    chosen = t.integers(5, 2, low=high - 3, high=high, dtype="int32")
    return t(5, size, low=-0.25, high=0.25), chosen, t(5, 2, low=0, high=1, dtype="float32")


def moe_samples(t: Random) -> list[Call]:
    return [
        Call(*tokens(t, 19), t(3, 10, 19), t(3, 19, 5), t(3, 10), t(3, 19)),
        Call(*tokens(t, 8), t(3, 6, 8), t(3, 8, 6), None, None, activation="silu"),
        Call(*tokens(t, 8), t(3, 6, 8), t(3, 8, 3), None, None, activation="situglu"),
    ]


routing = partial(
    Record,
    dtypes=TUNED,
    tolerance=Tolerance(16, "an exponential and two divisions"),
    cpu=Kernels("keys"),
    cuda=Kernels("rank"),
    result_types=lambda *_: ["float32", "int32", "int32"],
)
vllm_routing = partial(
    routing,
    outputs=("topk_weights", "topk_indices", "token_expert_indices"),
    bad=lambda t: [(Call(t(2, 4), topk=5), "5"), (Call(t(2, 4), t(3), topk=1), "bias must be")],
)
mixture = partial(
    Record,
    dtypes=TUNED,
    tolerance=Tolerance(32, "two products round", terms=20),
    cuda=Kernels("grouped"),
)

RECORDS = [
    vllm_routing("topk_softmax", partial(topk_routing, softmax), samples=routing_samples),
    vllm_routing(
        "topk_sigmoid",
        partial(topk_routing, sigmoid),
        samples=partial(routing_samples, routed_scaling_factor=1.5),
    ),
    routing(
        "topksoftmax_infinilm",
        lambda x, topk, norm: route(softmax(x), x, topk, norm),
        samples=lambda t: [Call(t(5, 37), 3, norm) for norm in (False, True)],
        bad=lambda t: [(Call(t(2, 4), 0, True), "topk is 0")],
        outputs=("values", "indices"),
    ),
    routing(
        "grouped_topk",
        grouped_topk,
        samples=grouped_samples,
        bad=lambda t: [
            (Call(t(2, 9), t(9), 2, 1, 1), "no 2 equal groups"),
            (Call(t(2, 8), t(8), 2, 1, 1, scoring_func=2), "scoring_func"),
        ],
        outputs=("topk_values", "topk_indices"),
    ),
    Record(
        "moe_sum",
        moe_sum,
        samples=lambda t: [
            Call(t(3, 4, 19)),
            Call(t(3, 4, 19), t.integers(3, 4, low=-1, high=3), np.array([1, -1, 0], np.int32)),
        ],
        bad=lambda t: [
            (Call(t(1, 2, 3), np.array([[0, 2]]), np.array([0, 1])), "topk_ids holds 2")
        ],
        dtypes=TUNED,
        tolerance=Tolerance(4, "each of the partial sums rounds", terms=4),
        cpu=CPU_VECTOR,
        cuda=Kernels("reduce"),
        outputs=("output",),
    ),
    Record(
        "moe_align_block_size",
        moe_align_block_size,
        samples=lambda t: [
            Call(t.integers(9, 2, low=-1, high=300, dtype=t.dtype), None, 300, 3),
            Call(
                t.integers(9, 3, low=0, high=4, dtype=t.dtype),
                np.array([2, -1, 0, 1], np.int32),
                4,
                4,
            ),
        ],
        bad=lambda _: [
            (Call(np.array([[0, 4]]), None, 4, 2), "topk_ids holds 4"),
            (Call(np.array([[0, 1]]), np.array([0, 2]), 2, 2), "expert_map holds 2"),
        ],
        dtypes=("int32",),
        tolerance=EXACT,
        cuda=Kernels("sort", dtypes=("int32",)),
        outputs=("sorted_token_ids", "experts_ids", "num_tokens_post_pad"),
    ),
    mixture(
        "fused_moe",
        fused_moe,
        samples=moe_samples,
        bad=lambda t: [(Call(*tokens(t, 8, 6), t(3, 6, 8), t(3, 8, 3)), "experts holds")],
        cpu=CPU_GEMM,
    ),
    mixture(
        "fused_moe_mxfp4",
        fused_moe_mxfp4,
        samples=lambda t: [Call(*tokens(t, 32), *mxfp4(t, 3, 64, 32), *mxfp4(t, 3, 32, 32))],
        bad=lambda t: [
            (Call(*tokens(t, 32, 0), *mxfp4(t, 3, 64, 32), *mxfp4(t, 3, 32, 32)), "experts holds -")
        ],
        cpu=Kernels("mxfp4"),
    ),
]
