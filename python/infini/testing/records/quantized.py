"""The quantised formats of language models."""

from functools import partial
from typing import Any

import numpy as np

from infini.testing.record import (
    CPU_VECTOR,
    ONE_ROUNDING,
    TUNED,
    Array,
    Call,
    Kernels,
    Random,
    Record,
)
from infini.testing.records.elementwise import CUDA_ELEMENTWISE
from infini.testing.records.matmul import DOT_PRODUCT

#: The CPU decides between these.
INT8_TILES = ("amx", "vnni", "madd", "maddubs", "dot", "i8mm", "fma")


def nibbles(words: Array, order: Any = range(8)) -> Array:
    """Each word of the last axis becomes these of its nibbles."""
    codes: Array = words.astype(np.int64)[..., None] >> 4 * np.array(order) & 15
    return codes.reshape(*words.shape[:-1], -1)


def words(t: Random, *shape: int) -> Array:
    return t.integers(*shape, low=-(2**31), high=2**31, dtype="int32")


def dequantize_awq(qweight: Array, scales: Array, zeros: Array) -> Any:
    codes, points = (nibbles(x, [0, 4, 1, 5, 2, 6, 3, 7]) for x in (qweight, zeros))
    groups = np.arange(len(codes)) // (len(codes) // len(scales))
    return (codes - points[groups]) * scales[groups]


def dequantize_gptq(qweight: Array, scales: Array, zeros: Array, groups: Array) -> Any:
    return (nibbles(qweight.T).T - nibbles(zeros)[groups] - 1) * scales[groups]


def mxfp4_dequantize(packed: Array, scales: Array) -> Any:
    codes = nibbles(packed, [0, 1])
    sizes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8]
    return np.where(codes < 8, sizes, -sizes) * np.repeat(2.0 ** (scales - 127.0), 32, -1)


def mxfp4(t: Random, *shape: int) -> tuple[Array, Array]:
    """A weight of this shape, whose values are below 2."""
    packed = t.integers(*shape[:-1], shape[-1] // 2, low=0, high=256, dtype="uint8")
    return packed, t.integers(*shape[:-1], shape[-1] // 32, low=121, high=126, dtype="uint8")


def linear_mxfp4(x: Array, packed: Array, scales: Array, bias: Any, alpha: float = 1) -> Any:
    return alpha * x @ mxfp4_dequantize(packed, scales).T + (0 if bias is None else bias)


def cutlass_scaled_mm(a: Array, b: Array, rows: Array, columns: Array, bias: Any, _: str) -> Any:
    return a.astype(np.int64) @ b * rows * columns + (0 if bias is None else bias)


def scaled_mm_samples(t: Random) -> list[Call]:
    scales = partial(t, low=0, high=0.02, dtype="float32")
    a, b = (t.integers(*shape, low=-128, high=128, dtype="int8") for shape in ((19, 70), (70, 21)))
    return [
        Call(a, b, scales(19, 1), scales(1, 21), t(21), t.dtype),
        Call(a[:1], b, scales(1), scales(1), None, t.dtype),
    ]


dequantization = partial(
    Record, dtypes=TUNED, tolerance=ONE_ROUNDING, cpu=CPU_VECTOR, cuda=CUDA_ELEMENTWISE
)

RECORDS = [
    dequantization(
        "dequantize_awq",
        dequantize_awq,
        samples=lambda t: [Call(words(t, 12, 3), t(2, 24), words(t, 2, 3))],
        bad=lambda t: [(Call(t(12, 3), t(2, 24), words(t, 2, 3)), "qweight must be int32")],
    ),
    dequantization(
        "dequantize_gptq",
        dequantize_gptq,
        samples=lambda t: [
            Call(words(t, 2, 24), t(3, 24), words(t, 3, 3), t.integers(16, low=0, high=3))
        ],
        bad=lambda t: [(Call(words(t, 2, 8), t(1, 8), words(t, 1, 1), t(16)), "g_idx")],
    ),
    dequantization(
        "mxfp4_dequantize",
        mxfp4_dequantize,
        samples=lambda t: [Call(*mxfp4(t, 2, 3, 64))],
        bad=lambda t: [(Call(mxfp4(t, 3, 64)[0], mxfp4(t, 3, 32)[1]), "scales must be")],
        dtypes=("float32",),
    ),
    Record(
        "linear_mxfp4",
        linear_mxfp4,
        samples=lambda t: [
            Call(t(2, 3, 96), *mxfp4(t, 67, 96), t(67), alpha=0.5),
            Call(t(32), *mxfp4(t, 3, 32), None),
        ],
        bad=lambda t: [(Call(t(2, 32), *mxfp4(t, 3, 64)), "input is")],
        dtypes=TUNED,
        tolerance=DOT_PRODUCT,
        cpu=Kernels("mxfp4"),
        cuda=Kernels("grouped"),
    ),
    Record(
        "cutlass_scaled_mm",
        cutlass_scaled_mm,
        samples=scaled_mm_samples,
        bad=lambda t: [
            (Call(t(2, 4, dtype="int8"), t(4, 3, dtype="int8"), t(3), t(3)), "scale_a must be"),
            (Call(t(2, 4), t(4, 3, dtype="int8"), t(1), t(1)), "a must be int8"),
        ],
        dtypes=TUNED,
        tolerance=DOT_PRODUCT,
        cpu=Kernels(*(f"int8_{tile}" for tile in INT8_TILES)),
        cuda=Kernels("int8"),
    ),
]
