"""InfiniOps' other spellings of operators that have records of their own."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from infini.testing.record import (
    ALL,
    CPU_COPY,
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
from infini.testing.records.attention import ROTATION, rope
from infini.testing.records.convolution import conv
from infini.testing.records.matmul import DOT_PRODUCT
from infini.testing.records.normalization import softmax

_SAME_STEM = (
    "causal_softmax",
    "gelu",
    "kv_caching",
    "paged_attention",
    "paged_attention_prefill",
    "paged_caching",
    "random_sample",
    "relu",
    "scaled_softmax",
    "sigmoid",
    "silu_and_mul",
    "softmax",
)


def aliases_among(records: dict[str, Record]) -> list[Record]:
    """The records of InfiniLM's other names. One type shows that they are the same functions."""
    meanings = {**{name: name for name in _SAME_STEM}, "gelutanh": "gelu_tanh", "rearrange": "copy"}
    return [
        replace(records[name], name=f"{stem}_infinilm", dtypes=records[name].dtypes[:1])
        for stem, name in meanings.items()
    ]


def convolution(x: Array, weight: Array, bias: Array | None, *, padding: Any, **named: Any) -> Any:
    axes = weight.ndim - 2
    strides, dilations = (
        np.broadcast_to(named.get(name, 1), axes) for name in ("stride", "dilation")
    )
    spans = dilations * (np.array(weight.shape[2:]) - 1)
    if padding == "same":
        pads = [*spans // 2, *(spans - spans // 2)]
    else:
        pads = [*np.broadcast_to(padding, axes)] * 2
    placement = {"strides": [*strides], "dilations": [*dilations], "pads": pads}
    return conv(x, weight, bias, None, named.get("groups", 1), "", **placement)


def convolution_record(name: str, axes: int, *paddings: Any) -> Record:
    def samples(t: Random) -> list[Call]:
        tensors = t(2, 3, *[6] * axes), t(5, 3, *[2] * axes), t(5)
        return [
            Call(*tensors, stride=2, padding=[1] * axes),
            *(Call(*tensors, padding=padding, dilation=[3] * axes) for padding in paddings),
        ]

    return Record(
        name,
        convolution,
        samples=samples,
        bad=lambda t: [(Call(*samples(t)[0].arguments, stride=[1] * 4), "stride is")],
        dtypes=("float32",),
        tolerance=DOT_PRODUCT,
        cpu=Kernels("gemm", "planar"),
        cuda=Kernels("cudnn", "direct"),
    )


def mrope(q: Array, k: Array, cos: Array, sin: Array, positions: Array, *settings: Any) -> Any:
    """For heads of 10, of which 8 are rotated, in sections of 2, 1 and 1."""
    rows = [0, 1, 2, 0] if settings[-1] else [0, 0, 1, 2]
    cosines, sines = (table[positions[rows].T, range(4)] for table in (cos, sin))
    results = []
    for x in (q, k):
        heads = x.reshape(len(x), -1, 10).copy()
        heads[..., :8] = rope(heads[..., :8], np.arange(len(x)), cosines, sines)
        results.append(heads.reshape(x.shape))
    return tuple(results)


def mrope_call(t: Random, rows: int, is_interleaved: bool) -> Call:
    positions = t.integers(3, 5, low=rows - 6, high=rows)
    return Call(t(5, 20), t(5, 10), t(6, 4), t(6, 4), positions, 10, 8, 2, 1, 1, is_interleaved)


filling = partial(
    Record,
    dtypes=("float32", "int64", "bool"),
    tolerance=EXACT,
    cpu=CPU_COPY,
    cuda=Kernels("copy", dtypes=ALL),
)

RECORDS = [
    convolution_record("conv1d", 1, "same"),
    convolution_record("conv2d", 2, "same"),
    convolution_record("conv3d", 3, "same"),
    convolution_record("conv_infinilm", 2, 0),
    convolution_record("convolution", 2, 0),
    filling(
        "fill",
        lambda x, value: np.full(x.shape, value),
        samples=lambda t: [Call(t(3, 19), 1), Call(t(5), t(1))],
        bad=lambda t: [(Call(t(3), t(2)), "value must be one number")],
    ),
    filling(
        "zeros_infinilm",
        np.zeros_like,
        samples=lambda t: [Call(t(3, 19))],
        bad=lambda t: [(Call(t(3), 1), "out")],
    ),
    Record(
        "scaled_softmax",
        lambda x, scale: softmax(x * scale),
        samples=lambda t: [Call(t(3, 70), 0.75)],
        bad=lambda t: [(Call(t(3, dtype="int32"), 2), "input must have a float type")],
        dtypes=TUNED,
        tolerance=Tolerance(16, "exp magnifies the rounding of the product"),
        cpu=CPU_VECTOR,
        cuda=Kernels("softmax"),
    ),
    Record(
        "rotary_embedding_infinilm",
        lambda x, positions, sin, cos, is_neox: rope(x, positions, cos, sin, is_neox),
        samples=lambda t: [
            Call(t(3, 4, 38), t.integers(3, low=0, high=9), t(9, 19), t(9, 19), flag)
            for flag in (False, True)
        ],
        bad=lambda t: [(Call(t(1, 1, 4), np.array([9]), t(9, 2), t(9, 2), True), "holds 9")],
        dtypes=("float32",),
        tolerance=ROTATION,
        cpu=CPU_VECTOR,
        cuda=Kernels("rope"),
    ),
    Record(
        "mrope",
        mrope,
        samples=lambda t: [mrope_call(t, 6, flag) for flag in (False, True)],
        bad=lambda t: [(mrope_call(t, 12, False), "positions holds")],
        dtypes=TUNED,
        tolerance=ROTATION,
        cpu=CPU_COPY,
        cuda=Kernels("copy"),
        outputs=("q_out", "k_out"),
    ),
]
