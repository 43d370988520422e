"""The layers that carry a state along each sequence."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from infini.testing.record import FLOATS, Array, Call, Kernels, Random, Record, Tolerance

Step: TypeAlias = Callable[[Array, tuple[int, int]], tuple[Array, Array]]


def along_sequences(
    step: Step,
    shape: tuple[int, ...],
    states: Array,
    final: Array | None = None,
    *,
    cu_seqlens: Array | None = None,
    initial_state_indices: Array | None = None,
    final_state_indices: Array | None = None,
) -> tuple[Array, ...]:
    """`step` gives a token's result and the next state."""
    spans = [(row, 0, shape[1]) for row in range(shape[0])]
    if cu_seqlens is not None:
        spans = [(0, begin, end) for begin, end in pairwise(cu_seqlens)]
    out, results = np.zeros(shape), (states if final is None else final).copy()
    for index, (row, begin, end) in enumerate(spans):
        state = states[index if initial_state_indices is None else initial_state_indices[index]]
        for token in range(begin, end):
            out[row, token], state = step(state, (row, token))
        results[index if final_state_indices is None else final_state_indices[index]] = state
    return (out, results) if final is None else (out, states, results)


def causal_conv1d(x: Array, weight: Array, bias: Array | None, *states: Any, **named: Any) -> Any:
    def step(state: Array, token: tuple[int, int]) -> tuple[Array, Array]:
        window = np.column_stack([state, x[token]])
        return (window * weight[:, 0]).sum(1) + (0 if bias is None else bias), window[:, 1:]

    return along_sequences(step, x.shape, *states, **named)


def gated_delta_rule(*arguments: Any, use_qk_l2norm: bool = False, **named: Any) -> Any:
    q, k, v, g, beta = arguments[:5]
    q, k = (np.repeat(x, v.shape[2] // x.shape[2], 2) for x in (q, k))
    if use_qk_l2norm:
        q, k = (x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-6) for x in (q, k))

    def step(state: Array, token: tuple[int, int]) -> tuple[Array, Array]:
        state = state * np.exp(g[token])[:, None, None]
        error = v[token] - np.einsum("hed,hd->he", state, k[token])
        state = state + np.einsum("h,he,hd->hed", beta[token], error, k[token])
        return np.einsum("hed,hd->he", state, q[token]) / q.shape[-1] ** 0.5, state

    return along_sequences(step, v.shape, *arguments[5:], **named)


def in_pool(starts: Any = (0, 1, 1, 7), sources: Any = (3, 0, 1), targets: Any = (3, 2, 4)) -> Any:
    return {
        "cu_seqlens": np.array(starts, "int32"),
        "initial_state_indices": np.array(sources),
        "final_state_indices": np.array(targets, "int32"),
    }


def bad_pools(*arguments: Any) -> list[tuple[Call, str]]:
    faults = {
        "cu_seqlens holds 9": in_pool(starts=(0, 1, 2, 9)),
        "initial_state_indices holds -1": in_pool(sources=(0, 1, -1)),
        "final_state_indices holds 5": in_pool(targets=(3, 0, 5)),
        "another sequence": in_pool(targets=(0, 2, 4)),
        "give either": {},
    }
    return [(Call(*arguments, **named), pattern) for pattern, named in faults.items()]


def conv_in_pool(t: Random) -> list[Any]:
    return [t(1, 8, 37), t(37, 1, 4), t(37), t(5, 37, 3), None]


def delta_inputs(t: Random, batch: int, length: int, sizes: tuple[int, int]) -> list[Array]:
    """Two key heads serve four. The keys are so short that the state does not grow."""
    return [
        t(batch, length, 2, sizes[0]),
        t(batch, length, 2, sizes[0], low=-0.2, high=0.2),
        t(batch, length, 4, sizes[1]),
        t(batch, length, 4, high=0, dtype="float32"),
        t(batch, length, 4, low=0, high=1),
    ]


def delta_in_pool(t: Random) -> list[Any]:
    return [*delta_inputs(t, 1, 8, (37, 9)), t(5, 4, 9, 37), None]


stateful_record = partial(
    Record,
    dtypes=FLOATS,
    tolerance=Tolerance(16, "each of the partial sums rounds", terms=4),
    cpu=Kernels("stateful"),
    cuda=Kernels("stateful"),
    has_rising_input=True,
)

RECORDS = [
    stateful_record(
        "causal_conv1d",
        causal_conv1d,
        samples=lambda t: [
            Call(*conv_in_pool(t), **in_pool()),
            Call(t(2, 5, 16), t(16, 1, 2), None, t(2, 16, 1), t(2, 16, 1)),
            Call(t(2, 1, 3), t(3, 1, 1), None, t(2, 3, 0), t(2, 3, 0)),
        ],
        bad=lambda t: bad_pools(*conv_in_pool(t)),
        updates=(3, 4),
    ),
    stateful_record(
        "gated_delta_rule",
        gated_delta_rule,
        samples=lambda t: [
            Call(*delta_in_pool(t), **in_pool(), use_qk_l2norm=True),
            Call(*delta_inputs(t, 2, 3, (16, 3)), t(2, 4, 3, 16), t(2, 4, 3, 16)),
        ],
        bad=lambda t: bad_pools(*delta_in_pool(t)),
        updates=(5, 6),
    ),
]
