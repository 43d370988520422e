"""Operators that take indices or give them."""

from functools import partial

import numpy as np

from infini.testing.record import ALL, CPU_EVERY_TYPE, EXACT, Call, Kernels, Record

gather = partial(
    Record,
    dtypes=ALL,
    tolerance=EXACT,
    cpu=Kernels("indexed", dtypes=ALL),
    cuda=Kernels("gather", dtypes=ALL),
)

RECORDS = [
    gather(
        "gather",
        np.take,
        samples=lambda t: [
            Call(t(5, 9), t.integers(2, 3, low=-5, high=5), 0),
            Call(t(2, 5, 3), t.integers(4, low=0, high=5, dtype="int32"), 1),
        ],
        bad=lambda t: [
            (Call(t(3, 2), np.array([0, 3])), "index 3 in indices"),
            (Call(t(3), t(1)), "indices"),
        ],
    ),
    gather(
        "gather_elements",
        np.take_along_axis,
        samples=lambda t: [Call(t(3, 5), t.integers(3, 7, low=-5, high=5), 1)],
        bad=lambda t: [(Call(t(3), np.array([0, -4])), "index -4 in indices")],
    ),
    gather(
        "gather_nd",
        lambda x, at: x[at[:, 0], at[:, 1]],
        samples=lambda t: [Call(t(3, 3, 4), t.integers(5, 2, low=-3, high=3))],
        bad=lambda t: [(Call(t(3), np.array([[0], [3]])), "index 3 in indices")],
    ),
    Record(
        "count_nonzero",
        np.count_nonzero,
        samples=lambda t: [Call(t(3, 9)), Call(t(0))],
        bad=lambda t: [(Call(), "input is missing")],
        dtypes=ALL,
        tolerance=EXACT,
        cpu=CPU_EVERY_TYPE,
        cuda=Kernels("reduce", dtypes=ALL),
        result_types=lambda *_: ["int64"],
    ),
    Record(
        "nonzero",
        lambda x, _: np.array(np.nonzero(x)),
        samples=lambda t: [Call(np.tile(np.array([0, 1, 1], t.dtype), (4, 1)), 8)],
        bad=lambda t: [(Call(np.ones(3), 2), "count is 2")],
        dtypes=ALL,
        tolerance=EXACT,
        cpu=CPU_EVERY_TYPE,
        cuda=Kernels("scan", dtypes=ALL),
        result_types=lambda *_: ["int64"],
    ),
]
