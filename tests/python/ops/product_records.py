"""Matrix products, convolution and attention."""

import numpy as np
from record import FLOATS, NUMBERS, Call, Record, Tolerance
from row_records import softmax
from windows import windows

# Samples are at most 800 deep, with terms up to 4. Errors add up like a random walk.
PRODUCT = Tolerance(16, "each of the partial sums rounds", terms=40)
ATTENTION = Tolerance(32, "exp magnifies the rounding of the scores", terms=2)


def gemm(a, b, c=None, alpha=1, beta=1, trans_a=False, trans_b=False):
    a = a.swapaxes(-1, -2) if trans_a else a
    b = b.swapaxes(-1, -2) if trans_b else b
    product = alpha * (a @ b)
    return product if c is None or beta == 0 else product + beta * c


def gemm_samples(t):
    alpha = -0.5 if t.dtype in FLOATS else 3
    poison = np.full((9, 70), np.nan if t.dtype in FLOATS else 1, t.dtype)
    return [
        Call(t(9, 13), t(13, 70)),
        Call(t(9, 13), t(13, 70), poison, alpha, 0),
        Call(t(7, 800), t(800, 18), t(7, 18), alpha, 2),
        Call(t(2, 800), t(18, 800), t(2, 18), alpha, 2, False, True),
        Call(t(1, 21), t(21, 70), c=t(70)),
        Call(t(2, 13, 9), t(13, 20), t(9, 1), trans_a=True),
        Call(t(9, 13), t(2, 20, 13), t(), trans_b=True),
        Call(t(3, 0), t(0, 5), t(3, 5), alpha, 2),
        Call(t(0, 4), t(4, 5)),
    ]


def conv(x, weight, bias=None, residual=None, groups=1, activation="", **window):
    patches = windows(x, weight.shape[2:], fill=0, **window)
    rank = weight.ndim - 2
    parts = [
        np.tensordot(inputs, filters, ([1, *range(-rank, 0)], [1, *range(-rank, 0)]))
        for inputs, filters in zip(
            np.split(patches, groups, 1), np.split(weight, groups), strict=True
        )
    ]
    result = np.moveaxis(np.concatenate(parts, -1) + (0 if bias is None else bias), -1, 1)
    result = result if residual is None else result + residual
    return np.maximum(result, 0) if activation == "relu" else result


def attention(query, key, value, mask=None, scale=None, causal=False):
    if query.ndim > 2:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    scores = query @ key.swapaxes(-1, -2) * (scale or query.shape[-1] ** -0.5)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        queries, keys = scores.shape[-2:]
        scores = np.where(np.tri(queries, keys, keys - queries), scores, -np.inf)
    has_no_key = np.isneginf(scores).all(-1, keepdims=True)
    return np.where(has_no_key, 0, softmax(np.where(has_no_key, 0, scores))) @ value


RECORDS = [
    Record(
        "gemm",
        gemm,
        gemm_samples,
        lambda t: [
            (Call(t(2, 3), t(4, 5)), r"a is \[2, 3\] and b is \[4, 5\]"),
            (Call(t(2, 3), t(3, 5), c=t(3, 2, 5)), r"c of shape \[3, 2, 5\]"),
            (Call(t(3), t(3, 5)), "a needs at least two axes"),
            (Call(t(2, 3), t(3, 5, dtype="float64")), "b is float64"),
        ],
        NUMBERS,
        PRODUCT,
        "gemm",
        outputs=("y",),
        in_place=(2,),
    ),
    Record(
        "matmul",
        np.matmul,
        lambda t: [
            Call(t(*a), t(*b))
            for a, b in [
                ((9, 13), (13, 70)),
                ((2, 1, 5, 7), (3, 7, 9)),
                ((7,), (2, 7, 9)),
                ((5, 7), (7,)),
                ((7,), (7,)),
                ((2, 0), (0, 3)),
            ]
        ],
        lambda t: [(Call(t(2, 2, 3), t(3, 3, 4)), "batch axes"), (Call(t(), t(2)), "input is")],
        NUMBERS,
        PRODUCT,
        "gemm",
    ),
    Record(
        "linear",
        lambda x, weight, bias=0: x @ weight.T + bias,
        lambda t: [
            Call(t(2, 5, 45), t(70, 45), t(70)),
            Call(t(45), t(19, 45), t(19)),
            Call(t(3, 45), t(19, 45)),
        ],
        lambda t: [(Call(t(2, 3), t(3)), "weight must be"), (Call(t(2, 3), t(4, 3), t(3)), "bias")],
        NUMBERS,
        PRODUCT,
        "gemm",
    ),
    Record(
        "conv",
        conv,
        lambda t: [
            Call(t(2, 3, 7, 8), t(5, 3, 3, 3), t(5), strides=[2, 1], pads=[1, 0, 1, 2]),
            Call(
                t(1, 4, 9), t(6, 2, 2), None, t(1, 6, 7), groups=2, dilations=[2], activation="relu"
            ),
            Call(t(1, 2, 3, 4, 4), t(3, 2, 2, 1, 3)),
            Call(t(1, 19, 5, 6), t(19, 1, 3, 3), t(19), groups=19).served_by("depthwise"),
            Call(t(0, 3, 4, 4), t(5, 3, 1, 1)),
        ],
        lambda t: [
            (Call(t(1, 3, 4, 4), t(5, 2, 1, 1)), "weight"),
            (Call(t(1, 3, 4), t(5, 3, 1), strides=[0]), "strides"),
        ],
        FLOATS,
        PRODUCT,
        "gemm",
    ),
    Record(
        "attention",
        attention,
        lambda t: [
            Call(t(5, 8), t(7, 8), t(7, 3)),
            Call(t(2, 4, 9, 16), t(2, 2, 20, 16), t(2, 2, 20, 18), causal=True),
            Call(t(4, 1, 16), t(1, 40, 16), t(1, 40, 16), t(40), 0.125),
            Call(t(2, 6, 8), t(2, 6, 8), t(2, 6, 8), t(6, 6, dtype="bool") | (np.arange(6) == 0)),
            Call(t(2, 12, 8), t(2, 12, 8), t(2, 12, 8), np.arange(12) > 2, causal=True),
            Call(t(2, 0, 8), t(2, 3, 8), t(2, 3, 8)),
        ],
        lambda t: [
            (Call(t(3, 2, 8), t(2, 2, 8), t(2, 2, 8)), "heads of key"),
            (Call(t(2, 8), t(3, 8), t(3, 8), t(2, 2)), "mask"),
        ],
        FLOATS,
        ATTENTION,
        "gemm",
    ),
]
