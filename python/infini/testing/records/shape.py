"""Operators that rearrange elements or generate them."""

from functools import partial

import numpy as np

from infini.testing.record import ALL, CPU_COPY, CPU_EVERY_TYPE, EXACT, Call, Kernels, Record

rearrangement = partial(
    Record, dtypes=ALL, tolerance=EXACT, cpu=CPU_COPY, cuda=Kernels("copy", dtypes=ALL)
)


def concatenation(name: str) -> Record:
    return rearrangement(
        name,
        np.concatenate,
        samples=lambda t: [
            Call([t(2, 3), t(2, 0), t(2, 70)], -1),
            Call([t(1, 2, 3), t(4, 2, 3)]),
            Call([t(5)]),
        ],
        bad=lambda t: [
            (Call([t(2, 3), t(3, 3)], 1), r"tensors\[1\]"),
            (Call([t(2), t(2, dtype="int8")]), r"tensors\[1\]"),
            (Call([]), "tensors"),
        ],
    )


RECORDS = [
    concatenation("cat"),
    concatenation("concat"),
    rearrangement(
        "expand",
        lambda x, shape: x * np.ones(shape, x.dtype),
        samples=lambda t: [Call(t(3, 1), [2, 1, 4])],
        bad=lambda t: [(Call(t(3), [2]), r"\[3\]")],
    ),
    rearrangement(
        "flatten",
        lambda x, axis: x.reshape(np.prod(x.shape[:axis]), -1),
        samples=lambda t: [Call(t(2, 3, 4), 2)],
        bad=lambda t: [(Call(t(3), 3), "axis 3")],
    ),
    Record(
        "range",
        np.arange,
        samples=lambda t: [Call(9, -3, -4), Call(3, 500, 7), Call(0, 0, 1)],
        bad=lambda t: [(Call(0, 5, 0), "step")],
        dtypes=("int64",),
        tolerance=EXACT,
        cpu=CPU_EVERY_TYPE,
        cuda=Kernels("range", dtypes=ALL),
    ),
    rearrangement(
        "reshape",
        np.reshape,
        samples=lambda t: [Call(t(2, 3, 4), [4, -1]), Call(t(1), [])],
        bad=lambda t: [(Call(t(6), [4]), r"\[4\]")],
    ),
    rearrangement(
        "slice",
        lambda x, *_: x[1:, 7:0:-2],
        samples=lambda t: [Call(t(3, 9), [1, 7], [99, 0], [0, -1], [1, -2])],
        bad=lambda t: [(Call(t(3), [0], [3], [0], [0]), "step")],
    ),
    rearrangement(
        "squeeze",
        lambda x, axes=None: x.squeeze(axes),
        samples=lambda t: [Call(t(1, 3, 1)), Call(t(1, 3, 1), -1)],
        bad=lambda t: [(Call(t(3), 0), "axis 0")],
    ),
    rearrangement(
        "transpose",
        np.transpose,
        samples=lambda t: [Call(t(2, 3, 19), [2, 0, 1]), Call(t(37, 21))],
        bad=lambda t: [(Call(t(2, 3), [0, 0]), "axis 0")],
    ),
    rearrangement(
        "unsqueeze",
        np.expand_dims,
        samples=lambda t: [Call(t(2, 3), [0, -1])],
        bad=lambda t: [(Call(t(3), 2), "axis 2")],
    ),
]
