"""Choosing tokens from logits."""

from functools import partial
from typing import Any

import numpy as np

from infini.testing.record import CPU_VECTOR, EXACT, FLOATS, Array, Call, Kernels, Random, Record
from infini.testing.records.normalization import softmax


def random_sample(
    logits: Array, random_val: float, topp: float, topk: int, temperature: float
) -> Any:
    order = np.argsort(-logits, kind="stable")
    if temperature == 0:
        return order[0]
    sums = np.cumsum(softmax(logits[order] / temperature))
    limit = min(sums[min(topk or len(sums), len(sums)) - 1], topp)
    return order[np.searchsorted(sums, random_val * limit)]


def sampling_samples(t: Random) -> list[Call]:
    settings = [(0.57, 0.8, 5, 1), (0.3, 1, 0, 0.25), (0.8317, 0.5, 900, 2), (0.5, 1, 0, 0)]
    return [Call(t(size, high=9), *each) for size in (1, 701, 2999) for each in settings]


def with_one_choice(t: Random) -> list[Array]:
    """Logits, k and p that leave one token in each row: by k, by p, and by a mask."""
    logits = t(3, 701)
    logits[1, 600] = 12
    logits[2, np.arange(701) != 5] = -np.inf
    return [logits, np.array([1, 0, 9]), np.array([1, 0.5, 1], np.float32)]


def likeliest(logits: Array, *_: Any, indices: Any = slice(None), **__: Any) -> Any:
    return logits[indices].argmax(1)


def picked_rows(t: Random) -> Call:
    logits, k, p = with_one_choice(t)
    return Call(
        logits, k[::-1], p[::-1], indices=np.array([2, 1, 0], np.int32), filter_apply_order="joint"
    )


def bad_rows(t: Random, *more: int) -> list[tuple[Call, str]]:
    k, p = np.array([2]), np.array([0.5], np.float32)
    return [
        (Call(t(2, 9), np.arange(3), p, *more), "k must be"),
        (Call(t(2, 9), k, -p, *more), "top_p holds"),
        (Call(np.full((2, 9), np.nan, t.dtype), k, p, *more), "logits holds NaN"),
    ]


sampling_record = partial(
    Record,
    dtypes=FLOATS,
    tolerance=EXACT,
    cpu=CPU_VECTOR,
    cuda=Kernels("sample"),
    result_types=lambda *_: ["int32"],
)
# These draw their own numbers, so a sample leaves them no choice.
drawing_record = partial(sampling_record, has_rising_input=True)

RECORDS = [
    sampling_record(
        "random_sample",
        random_sample,
        samples=sampling_samples,
        bad=lambda t: [
            (Call(t(9), 1.5), "random_val"),
            (Call(t(9), 0.5, temperature=-1), "temperature"),
            (Call(t(0)), "logits is empty"),
            (Call(np.append(t(700), np.nan).astype(t.dtype)), "logits holds NaN"),
            (Call(np.full(9, -np.inf, t.dtype)), "no token"),
        ],
    ),
    drawing_record(
        "top_k_top_p_sampler",
        likeliest,
        samples=lambda t: [Call(*with_one_choice(t))],
        bad=bad_rows,
    ),
    drawing_record(
        "top_k_top_p_sample_infinilm",
        likeliest,
        samples=lambda t: [Call(*with_one_choice(t), 7, 0)],
        bad=lambda t: bad_rows(t, 7, 0),
    ),
    drawing_record(
        "top_k_top_p_sampling_from_logits",
        likeliest,
        samples=lambda t: [picked_rows(t)],
        bad=lambda t: [
            *bad_rows(t),
            (Call(*with_one_choice(t), np.array([0, 1, 3])), "indices holds 3"),
        ],
    ),
]
