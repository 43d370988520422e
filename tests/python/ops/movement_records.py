"""Operators that move, pick or count elements."""

import numpy as np
from record import ALL, EXACT, NUMBERS, Call, Record


def moves(name, reference, samples, bad, dtypes=ALL, **more):
    return Record(name, reference, samples, bad, dtypes, EXACT, **more)


def indices(*_):
    return ["int64"]


def join(name):
    return moves(
        name,
        np.concatenate,
        lambda t: [
            Call([t(2, 3), t(2, 0), t(2, 70)], -1),
            Call([t(1, 2, 3), t(4, 2, 3)]),
            Call([t(5)]),
        ],
        lambda t: [
            (Call([t(2, 3), t(3, 3)], 1), r"tensors\[1\]"),
            (Call([t(2), t(2, dtype="int8")]), r"tensors\[1\]"),
            (Call([]), "tensors"),
        ],
    )


def top_k(x, k, axis=-1, largest=True):
    order = np.argsort(-x.astype(float) if largest else x, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, order, axis), order


RECORDS = [
    join("cat"),
    join("concat"),
    moves(
        "count_nonzero",
        np.count_nonzero,
        lambda t: [Call(t(3, 9)), Call(t(0))],
        lambda t: [(Call(), "input is missing")],
        result_types=indices,
    ),
    moves(
        "expand",
        lambda x, shape: x * np.ones(shape, x.dtype),
        lambda t: [Call(t(3, 1), [2, 1, 4])],
        lambda t: [(Call(t(3), [2]), r"\[3\]")],
    ),
    moves(
        "flatten",
        lambda x, axis: x.reshape(np.prod(x.shape[:axis]), -1),
        lambda t: [Call(t(2, 3, 4), 2)],
        lambda t: [(Call(t(3), 3), "axis 3")],
    ),
    moves(
        "gather",
        np.take,
        lambda t: [
            Call(t(5, 9), t.indices(2, 3, low=-5, high=5), 0),
            Call(t(2, 5, 3), t.indices(4, low=0, high=5, dtype="int32"), 1),
        ],
        lambda t: [
            (Call(t(3, 2), np.array([0, 3])), "index 3 in indices"),
            (Call(t(3), t(1)), "indices"),
        ],
    ),
    moves(
        "gather_elements",
        np.take_along_axis,
        lambda t: [Call(t(3, 5), t.indices(3, 7, low=-5, high=5), 1)],
        lambda t: [(Call(t(3), np.array([0, -4])), "index -4 in indices")],
    ),
    moves(
        "gather_nd",
        lambda x, at: x[at[:, 0], at[:, 1]],
        lambda t: [Call(t(3, 3, 4), t.indices(5, 2, low=-3, high=3))],
        lambda t: [(Call(t(3), np.array([[0], [3]])), "index 3 in indices")],
    ),
    moves(
        "nonzero",
        lambda x, _: np.array(np.nonzero(x)),
        lambda t: [Call(np.tile(np.array([0, 1, 1], t.dtype), (4, 1)), 8)],
        lambda t: [(Call(np.ones(3), 2), "count is 2")],
        result_types=indices,
    ),
    moves(
        "range",
        np.arange,
        lambda t: [Call(9, -3, -4), Call(0, 0, 1)],
        lambda t: [(Call(0, 5, 0), "step")],
        ("int64",),
    ),
    moves(
        "reshape",
        np.reshape,
        lambda t: [Call(t(2, 3, 4), [4, -1]), Call(t(1), [])],
        lambda t: [(Call(t(6), [4]), r"\[4\]")],
    ),
    moves(
        "slice",
        lambda x, *_: x[1:, 7:0:-2],
        lambda t: [Call(t(3, 9), [1, 7], [99, 0], [0, -1], [1, -2])],
        lambda t: [(Call(t(3), [0], [3], [0], [0]), "step")],
    ),
    moves(
        "squeeze",
        lambda x, axes=None: x.squeeze(axes),
        lambda t: [Call(t(1, 3, 1)), Call(t(1, 3, 1), -1)],
        lambda t: [(Call(t(3), 0), "axis 0")],
    ),
    moves(
        "top_k",
        top_k,
        lambda t: [Call(t(3, 19), 4), Call(t(9, 2), 9, 0, False)],
        lambda t: [(Call(t(3), 4), "k is 4")],
        NUMBERS,
        outputs=("out", "indices"),
        result_types=lambda _, dtype: [dtype, "int64"],
    ),
    moves(
        "transpose",
        np.transpose,
        lambda t: [Call(t(2, 3, 19), [2, 0, 1]), Call(t(37, 21))],
        lambda t: [(Call(t(2, 3), [0, 0]), "axis 0")],
    ),
    moves(
        "unsqueeze",
        np.expand_dims,
        lambda t: [Call(t(2, 3), [0, -1])],
        lambda t: [(Call(t(3), 2), "axis 2")],
    ),
]
