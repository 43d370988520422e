"""Matrix multiplication."""

from functools import partial
from typing import Any

import numpy as np

from infini.testing.record import (
    CPU_GEMM,
    CPU_TYPED_GEMM,
    FLOATS,
    NUMBERS,
    Array,
    Call,
    Kernels,
    Random,
    Record,
    Tolerance,
)

# K is at most 800 in the samples, and a term at most 4. Errors add up like a random walk.
DOT_PRODUCT = Tolerance(16, "each of the partial sums rounds", terms=40)

multiplication = partial(
    Record,
    dtypes=NUMBERS,
    tolerance=DOT_PRODUCT,
    cpu=CPU_GEMM | CPU_TYPED_GEMM,
    # The shapes decide between the first two. The third is the name for an empty result.
    cuda=Kernels("cublaslt", "tiled", "product"),
)


def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    alpha: float = 1,
    beta: float = 1,
    trans_a: bool = False,
    trans_b: bool = False,
) -> Any:
    a = a.swapaxes(-1, -2) if trans_a else a
    b = b.swapaxes(-1, -2) if trans_b else b
    product = alpha * (a @ b)
    return product if c is None or beta == 0 else product + beta * c


def gemm_samples(t: Random) -> list[Call]:
    alpha = -0.5 if t.dtype in FLOATS else 3
    never_read = np.full((9, 70), np.nan if t.dtype in FLOATS else 1, t.dtype)
    return [
        Call(t(9, 13), t(13, 70)),
        Call(t(9, 13), t(13, 70), never_read, alpha, 0),
        Call(t(7, 800), t(800, 18), t(7, 18), alpha, 2),
        Call(t(2, 800), t(18, 800), t(2, 18), alpha, 2, False, True),
        Call(t(1, 21), t(21, 70), c=t(70)),
        Call(t(2, 13, 9), t(13, 20), t(9, 1), trans_a=True),
        Call(t(9, 13), t(2, 20, 13), t(), trans_b=True),
        Call(t(3, 0), t(0, 5), t(3, 5), alpha, 2),
        Call(t(0, 4), t(4, 5)),
    ]


RECORDS = [
    multiplication(
        "gemm",
        gemm,
        samples=gemm_samples,
        bad=lambda t: [
            (Call(t(2, 3), t(4, 5)), r"a is \[2, 3\] and b is \[4, 5\]"),
            (Call(t(2, 3), t(3, 5), c=t(3, 2, 5)), r"c of shape \[3, 2, 5\]"),
            (Call(t(3), t(3, 5)), "a needs at least two axes"),
            (Call(t(2, 3), t(3, 5, dtype="float64")), "b is float64"),
        ],
        outputs=("y",),
        in_place=(2,),
    ),
    multiplication(
        "matmul",
        np.matmul,
        samples=lambda t: [
            Call(t(9, 13), t(13, 70)),
            Call(t(2, 1, 5, 7), t(3, 7, 9)),
            Call(t(7), t(2, 7, 9)),
            Call(t(5, 7), t(7)),
            Call(t(7), t(7)),
            Call(t(2, 0), t(0, 3)),
        ],
        bad=lambda t: [(Call(t(2, 2, 3), t(3, 3, 4)), "batch axes"), (Call(t(), t(2)), "input is")],
    ),
    multiplication(
        "linear",
        lambda x, weight, bias=0: x @ weight.T + bias,
        samples=lambda t: [
            Call(t(2, 5, 45), t(70, 45), t(70)),
            Call(t(45), t(19, 45), t(19)),
            Call(t(3, 45), t(19, 45)),
        ],
        bad=lambda t: [
            (Call(t(2, 3), t(3)), "weight must be"),
            (Call(t(2, 3), t(4, 3), t(3)), "bias"),
        ],
    ),
]
