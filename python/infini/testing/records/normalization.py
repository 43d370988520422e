"""Softmax and the norms."""

from functools import partial
from typing import Any

import numpy as np

from infini.testing.record import (
    CPU_VECTOR,
    FLOATS,
    TUNED,
    Array,
    Call,
    Kernels,
    Random,
    Record,
    Tolerance,
)

SOFTMAX = Tolerance(16, "exp magnifies the rounding of a difference of up to 4")
NORM = Tolerance(8, "a sum, a root, a quotient and two products each round")
CENTRED = Tolerance(8, "the mean and the bias may cancel", terms=4)

SHAPES = [(5,), (3, 37), (2, 3, 130), (0, 4)]


def softmax(x: Array, axis: int = -1) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def causal_softmax(x: Array) -> Any:
    rows, columns = x.shape[-2:]
    return softmax(np.where(np.tri(rows, columns, columns - rows), x, -np.inf))


def layer_norm(x: Array, weight: Any = 1, bias: Any = 0, axis: int = -1, eps: float = 1e-5) -> Any:
    axes = tuple(range(axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axes, keepdims=True) + eps) * weight + bias


def rms_norm(x: Array, weight: Array | None = None, eps: float = 1e-6) -> Any:
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + eps) * (1 if weight is None else weight)


def rms_norm_samples(t: Random) -> list[Call]:
    samples = [Call(t(*shape), t(shape[-1])) for shape in SHAPES] + [Call(t(3, 9), None, 0.5)]
    if t.dtype in ("float16", "bfloat16"):
        samples += [Call(t(3, 37), t(37, dtype=dtype)) for dtype in TUNED]
    return samples


def add_rms_norm(x: Array, residual: Array, weight: Array | None = None, eps: float = 1e-6) -> Any:
    return rms_norm(x + residual, weight, eps), x + residual


def add_rms_norm_samples(t: Random) -> list[Call]:
    addend = partial(t.fractions, denominator=16)
    samples = [Call(addend(*shape), addend(*shape), t(shape[-1])) for shape in SHAPES]
    return [*samples, Call(addend(3, 9), addend(3, 9), None, 0.5)]


softmax_record = partial(
    Record,
    samples=lambda t: [*(Call(t(*shape)) for shape in SHAPES), Call(t(2, 19, 3), 1)],
    bad=lambda t: [(Call(t(2), 1), "axis 1")],
    dtypes=FLOATS,
    tolerance=SOFTMAX,
    cpu=CPU_VECTOR,
    cuda=Kernels("softmax"),
    in_place=(0,),
)
norm_record = partial(Record, dtypes=FLOATS, tolerance=NORM, cpu=CPU_VECTOR, cuda=Kernels("norm"))
add_rms_norm_record = partial(
    norm_record,
    samples=add_rms_norm_samples,
    bad=lambda t: [
        (Call(t(2, 3), t(3), t(3)), "residual"),
        (Call(t(2, 3), t(2, 3), t(2)), "weight"),
    ],
)

RECORDS = [
    softmax_record("softmax", softmax),
    softmax_record(
        "log_softmax",
        lambda x, axis=-1: np.log(softmax(x, axis)),
        tolerance=CENTRED,
    ),
    softmax_record(
        "causal_softmax",
        causal_softmax,
        samples=lambda t: [
            Call(t(*shape)) for shape in [(1, 1), (5, 5), (2, 3, 70), (2, 2, 19, 20), (0, 3)]
        ],
        bad=lambda t: [(Call(t(3, 2)), r"input .*\[3, 2\]"), (Call(t(3)), "input")],
    ),
    norm_record(
        "layer_norm",
        layer_norm,
        samples=lambda t: [
            *(Call(t(*shape), t(shape[-1]), t(shape[-1])) for shape in SHAPES),
            Call(t(2, 3, 9), axis=1, eps=0.5),
        ],
        bad=lambda t: [(Call(t(2, 3), t(2)), "weight")],
        tolerance=CENTRED,
        in_place=(0,),
    ),
    norm_record(
        "rms_norm",
        rms_norm,
        samples=rms_norm_samples,
        bad=lambda t: [
            (Call(t(2, 3), t(2)), "weight"),
            (Call(t(2, 3), t(3, dtype="int32")), "weight"),
            (Call(t(2, 3), eps=-1), "eps must be"),
        ],
        in_place=(0,),
    ),
    add_rms_norm_record(
        "add_rms_norm", add_rms_norm, outputs=("out", "residual_out"), in_place=(0, 1)
    ),
    add_rms_norm_record("fused_add_rms_norm", add_rms_norm, outputs=(), updates=(0, 1)),
]
