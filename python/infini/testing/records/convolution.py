"""Convolution and pooling."""

from typing import Any

import numpy as np

from infini.testing.record import (
    CPU_EVERY_TYPE,
    CPU_GEMM,
    CPU_TYPED_GEMM,
    EXACT,
    FLOATS,
    Array,
    Call,
    Kernels,
    Record,
    Reference,
    Tolerance,
)
from infini.testing.records.matmul import DOT_PRODUCT
from infini.testing.records.reduction import SUM


def windows(
    x: Array,
    window: list[int],
    fill: float,
    strides: list[int] | None = None,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
) -> Array:
    """[batch, channels, ...] as [batch, channels, positions..., window...]."""
    rank = len(window)
    strides = strides or [1] * rank
    dilations = dilations or [1] * rank
    pads = pads or [0] * 2 * rank
    widths = [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)]
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]
    padded = np.pad(x, widths, constant_values=fill)
    every = np.lib.stride_tricks.sliding_window_view(padded, spans, tuple(range(2, 2 + rank)))
    return every[tuple(slice(None, None, step) for step in [1, 1, *strides, *dilations])]


def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    residual: Array | None = None,
    groups: int = 1,
    activation: str = "",
    **placement: list[int],
) -> Any:
    patches = windows(x, [*weight.shape[2:]], fill=0, **placement)
    summed_axes = [1, *range(2 - weight.ndim, 0)]
    by_group = zip(np.split(patches, groups, 1), np.split(weight, groups), strict=True)
    parts = [np.tensordot(part, filters, (summed_axes, summed_axes)) for part, filters in by_group]
    result = np.moveaxis(np.concatenate(parts, -1) + (0 if bias is None else bias), -1, 1)
    result = result if residual is None else result + residual
    return np.maximum(result, 0) if activation == "relu" else result


def pool(name: str, function: Reference, tolerance: Tolerance) -> Record:
    """`function` must pass over NaN, which stands for the padding."""

    def reference(x: Array, window: list[int], **placement: list[int]) -> Any:
        return function(windows(x, window, np.nan, **placement), tuple(range(-len(window), 0)))

    return Record(
        name,
        reference,
        samples=lambda t: [
            Call(t(2, 19, 6, 7), window=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1]),
            Call(t(1, 3, 9), window=[2], dilations=[3]),
        ],
        bad=lambda t: [(Call(t(1, 1, 4, 4), window=[2]), "window")],
        dtypes=FLOATS,
        tolerance=tolerance,
        cpu=CPU_EVERY_TYPE,
        cuda=Kernels("pool"),
    )


RECORDS = [
    Record(
        "conv",
        conv,
        samples=lambda t: [
            Call(t(2, 3, 7, 8), t(9, 3, 3, 3), t(9), strides=[2, 1], pads=[1, 0, 1, 2]),
            Call(
                t(1, 4, 9), t(6, 2, 2), None, t(1, 6, 7), groups=2, dilations=[2], activation="relu"
            ),
            Call(t(1, 2, 3, 4, 4), t(3, 2, 2, 1, 3)),
            Call(t(1, 19, 5, 6), t(19, 1, 3, 3), t(19), groups=19).served_by(
                Kernels("depthwise") | CPU_TYPED_GEMM
            ),
            Call(t(0, 3, 4, 4), t(5, 3, 1, 1)),
        ],
        bad=lambda t: [
            (Call(t(1, 3, 4, 4), t(5, 2, 1, 1)), "weight"),
            (Call(t(1, 3, 4), t(5, 3, 1), strides=[0]), "strides"),
        ],
        dtypes=FLOATS,
        tolerance=DOT_PRODUCT,
        cpu=CPU_GEMM | CPU_TYPED_GEMM,
        # The shapes decide between the first two. The third is the name for an empty result.
        cuda=Kernels("cudnn", "direct", "conv"),
    ),
    pool("average_pool", np.nanmean, SUM),
    pool("max_pool", np.nanmax, EXACT),
]
