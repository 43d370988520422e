"""Reductions along axes, and top-k."""

from typing import Any

import numpy as np

from infini.testing.record import (
    ALL,
    CPU_EVERY_TYPE,
    EXACT,
    NUMBERS,
    Array,
    Call,
    Kernels,
    Record,
    Reference,
    Tolerance,
)

SUM = Tolerance(8, "each of the partial sums rounds", terms=8)


def reduction(
    name: str,
    function: Reference,
    tolerance: Tolerance,
    *,
    dtypes: tuple[str, ...] = NUMBERS,
) -> Record:
    def reference(x: Array, axes: list[int] | None = None, keep_dims: bool = True) -> Any:
        distinct = None if axes is None else tuple({axis % x.ndim for axis in axes})
        return function(x, distinct, keepdims=keep_dims).astype(x.dtype)

    return Record(
        name,
        reference,
        samples=lambda t: [
            Call(t(2, 3, 4)),
            Call(t(2, 3, 4), [0, -1], False),
            Call(t(3, 19), [1]),
            Call(t(0, 2), [1]),
            Call(t(2, 3), [1, -1]),
        ],
        bad=lambda t: [(Call(t(2), [1]), "axis 1")],
        dtypes=dtypes,
        tolerance=tolerance,
        cpu=CPU_EVERY_TYPE,
        cuda=Kernels("reduce", dtypes=ALL),
    )


def top_k(x: Array, k: int, axis: int = -1, largest: bool = True) -> tuple[Array, Array]:
    order = np.argsort(-x.astype(float) if largest else x, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, order, axis), order


RECORDS = [
    reduction("reduce_max", np.max, EXACT, dtypes=ALL),
    reduction("reduce_mean", np.mean, SUM),
    reduction("reduce_min", np.min, EXACT, dtypes=ALL),
    reduction("reduce_prod", np.prod, Tolerance(24, "each of 24 factors rounds")),
    reduction("reduce_sum", np.sum, SUM),
    Record(
        "top_k",
        top_k,
        samples=lambda t: [Call(t(3, 19), 4), Call(t(5, 74), 9), Call(t(9, 2), 9, 0, False)],
        bad=lambda t: [(Call(t(3), 4), "k is 4")],
        dtypes=NUMBERS,
        tolerance=EXACT,
        cpu=Kernels("keys", dtypes=ALL),
        cuda=Kernels("rank", dtypes=ALL),
        outputs=("out", "indices"),
        result_types=lambda _, dtype: [dtype, "int64"],
    ),
]
