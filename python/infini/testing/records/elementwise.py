"""Operators that treat each element alone."""

import math
from typing import Any

import numpy as np

from infini.testing.record import (
    ALL,
    CPU_COPY,
    CPU_EVERY_TYPE,
    EXACT,
    FLOATS,
    INTEGERS,
    NUMBERS,
    ONE_ROUNDING,
    SIGNED,
    Array,
    Call,
    Kernels,
    Random,
    Record,
    Reference,
    Tolerance,
)

CUDA_ELEMENTWISE = Kernels("elementwise", dtypes=ALL)

POLYNOMIAL = Tolerance(8, "a polynomial and a few steps around it each round")
GATE = Tolerance(8, "a sum near 1 cancels before it scales the input", terms=1)
TWO_TERMS = Tolerance(2, "a product rounds before a sum that may cancel", terms=8)

SHAPES = [(), (0, 3), (5,), (3, 37), (2, 3, 70)]
PAIRS = [((), ()), ((0, 3), (1, 3)), ((3, 37), (3, 37)), ((2, 3, 70), (70,)), ((3, 1), (2, 1, 19))]

# For an operator that gives bool, and so cannot overwrite an input of another type.
PREDICATE: dict[str, Any] = {"result_types": lambda *_: ["bool"], "in_place": ()}

erf = np.vectorize(math.erf, otypes=[float])
erfc = np.vectorize(math.erfc, otypes=[float])


def unary(
    name: str,
    reference: Reference,
    tolerance: Tolerance,
    *,
    dtypes: tuple[str, ...] = FLOATS,
    low: float = -4,
    attributes: dict[str, float] | None = None,
    cpu: Kernels = CPU_EVERY_TYPE,
    cuda: Kernels = CUDA_ELEMENTWISE,
    in_place: tuple[int, ...] = (0,),
    **more: Any,
) -> Record:
    """A function of one element, on values from `low` to 2."""
    return Record(
        name,
        reference,
        samples=lambda t: [Call(t(*shape, low=low), **attributes or {}) for shape in SHAPES],
        bad=lambda t: [
            (Call(1.5), "input must be a tensor"),
            (Call(t(2), axis=0), 'no argument "axis"'),
        ],
        dtypes=dtypes,
        tolerance=tolerance,
        cpu=cpu,
        cuda=cuda,
        in_place=in_place,
        **more,
    )


def mismatched_operands(t: Random) -> list[tuple[Call, str]]:
    return [
        (Call(t(2, 3), t(2, 4)), r"input is \[2, 3\] and \w+ is \[2, 4\]"),
        (Call(t(2), t(2, dtype="int8")), "int8"),
    ]


def binary(
    name: str,
    reference: Reference,
    tolerance: Tolerance,
    *,
    dtypes: tuple[str, ...],
    low: float = -2,
    cpu: Kernels = CPU_EVERY_TYPE,
    cuda: Kernels = CUDA_ELEMENTWISE,
    in_place: tuple[int, ...] = (0, 1),
    **more: Any,
) -> Record:
    """A function of two elements, with broadcasting. `low` bounds the second operand."""
    return Record(
        name,
        reference,
        samples=lambda t: [Call(t(*a), t(*b, low=low)) for a, b in PAIRS],
        bad=mismatched_operands,
        dtypes=dtypes,
        tolerance=tolerance,
        cpu=cpu,
        cuda=cuda,
        in_place=in_place,
        **more,
    )


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def add(x: Array, y: Array, alpha: float = 1) -> Any:
    return x + np.array(alpha).astype(x.dtype) * y


def add_samples(t: Random) -> list[Call]:
    samples = [Call(t(*a), t(*b)) for a, b in PAIRS]
    if t.dtype != "bool":
        samples += [Call(t(*a), t(*b), -0.75 if t.dtype in FLOATS else 3) for a, b in PAIRS]
    return samples


def divide(x: Array, y: Array) -> Any:
    return x / y if x.dtype.kind == "f" else np.trunc(x / y).astype(x.dtype)


def clamp(x: Array, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def cast(x: Array, to: str) -> Any:
    if x.dtype.kind == "f" and to in INTEGERS:
        return np.clip(x, np.iinfo(to).min, np.iinfo(to).max).astype(to)
    return x.astype(np.float64 if to in FLOATS else to)


def cast_samples(t: Random) -> list[Call]:
    return [Call(t(3, 21, low=0 if to == "float16" else -2), to) for to in ALL]


def multiply_add_samples(t: Random) -> list[Call]:
    x = t.fractions(2, 3, 37, denominator=4)
    return [Call(x, x[0, :, :1].copy(), t(37), "relu")]


def silu_and_mul(x: Array) -> Any:
    gate, value = np.split(x, 2, -1)
    return gate * sigmoid(gate) * value


RECORDS = [
    unary("abs", np.abs, EXACT, dtypes=NUMBERS),
    unary("ceil", np.ceil, EXACT),
    unary("copy", np.copy, EXACT, dtypes=ALL, cpu=CPU_COPY, cuda=Kernels("copy", dtypes=ALL)),
    unary("cos", np.cos, POLYNOMIAL),
    unary("erf", erf, POLYNOMIAL),
    unary("exp", np.exp, POLYNOMIAL),
    unary("floor", np.floor, EXACT),
    unary("gelu", lambda x: x * erfc(-x / math.sqrt(2)) / 2, GATE),
    unary("gelu_tanh", lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)), GATE),
    unary(
        "hard_sigmoid",
        lambda x, alpha: np.clip(alpha * x + 0.5, 0, 1),
        GATE,
        attributes={"alpha": 0.2},
    ),
    unary("hard_swish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1), GATE),
    unary("is_nan", np.isnan, EXACT, **PREDICATE),
    unary(
        "leaky_relu",
        lambda x, alpha: np.where(x < 0, x * alpha, x),
        ONE_ROUNDING,
        attributes={"alpha": 0.375},
    ),
    unary("log", np.log, POLYNOMIAL, low=0.1),
    unary("logical_not", np.logical_not, EXACT, dtypes=("bool",)),
    unary("neg", np.negative, EXACT, dtypes=FLOATS + SIGNED),
    unary("reciprocal", np.reciprocal, ONE_ROUNDING, low=0.1),
    unary("relu", lambda x: np.maximum(x, 0), EXACT, dtypes=NUMBERS),
    unary("sigmoid", sigmoid, POLYNOMIAL),
    unary("silu", lambda x: x * sigmoid(x), POLYNOMIAL),
    unary("sin", np.sin, POLYNOMIAL),
    unary("softplus", lambda x: np.log1p(np.exp(x)), POLYNOMIAL),
    unary("sqrt", np.sqrt, ONE_ROUNDING, low=0),
    unary("tanh", np.tanh, POLYNOMIAL),
    binary("div", divide, ONE_ROUNDING, dtypes=NUMBERS, low=0.1),
    binary("equal", np.equal, EXACT, dtypes=ALL, **PREDICATE),
    binary("less", np.less, EXACT, dtypes=NUMBERS, **PREDICATE),
    binary("less_equal", np.less_equal, EXACT, dtypes=NUMBERS, **PREDICATE),
    binary("logical_and", np.logical_and, EXACT, dtypes=("bool",)),
    binary("logical_or", np.logical_or, EXACT, dtypes=("bool",)),
    binary("logical_xor", np.logical_xor, EXACT, dtypes=("bool",)),
    binary("maximum", np.maximum, EXACT, dtypes=ALL),
    binary("minimum", np.minimum, EXACT, dtypes=ALL),
    binary("mul", np.multiply, ONE_ROUNDING, dtypes=ALL),
    binary("sub", np.subtract, ONE_ROUNDING, dtypes=NUMBERS),
    binary("swiglu", lambda x, gate: x * gate * sigmoid(gate), POLYNOMIAL, dtypes=FLOATS),
    Record(
        "add",
        add,
        samples=add_samples,
        bad=lambda t: [
            *mismatched_operands(t),
            (Call(t(2, dtype="int8"), t(2, dtype="int8"), 0.5), "alpha"),
        ],
        dtypes=ALL,
        tolerance=TWO_TERMS,
        cpu=CPU_EVERY_TYPE,
        cuda=CUDA_ELEMENTWISE,
        in_place=(0, 1),
    ),
    Record(
        "cast",
        cast,
        samples=cast_samples,
        bad=lambda t: [(Call(t(2), "complex64"), "complex64"), (Call(t(2)), "give the type")],
        dtypes=ALL,
        tolerance=ONE_ROUNDING,
        cpu=CPU_EVERY_TYPE,
        cuda=CUDA_ELEMENTWISE,
        result_types=lambda call, _: [call.arguments[1]],
        in_place=(0,),
    ),
    Record(
        "clamp",
        clamp,
        samples=lambda t: [
            Call(t(3, 37), 0, 1),
            Call(t(5), 1, 0),
            Call(t(5), None, 1),
            Call(t(0), min=1),
            Call(t(3, 37), t(37), t(3, 1)),
            Call(t(3, 37), t(), None),
            Call(t(9), None, t(9)),
        ],
        bad=lambda t: [
            (Call(t(2), 0, t(2)), "max must be a number"),
            (Call(t(2), t(3)), r"min is \[3\]"),
        ],
        dtypes=NUMBERS,
        tolerance=EXACT,
        cpu=CPU_EVERY_TYPE,
        cuda=CUDA_ELEMENTWISE,
        in_place=(0,),
    ),
    Record(
        "multiply_add",
        lambda x, scale, shift, _: np.maximum(x * scale + shift, 0),
        samples=multiply_add_samples,
        bad=lambda t: [(Call(t(2), t(2), t(2), "soft"), "unknown activation")],
        dtypes=FLOATS,
        tolerance=TWO_TERMS,
        cpu=CPU_EVERY_TYPE,
        cuda=CUDA_ELEMENTWISE,
        in_place=(0,),
    ),
    Record(
        "pow",
        lambda x, exponent: x ** exponent.astype(x.dtype),
        samples=lambda t: [Call(t(3, 9, low=0.1), t.integers(9, low=0, high=4))],
        bad=lambda t: [(Call(t(2), t(3)), r"exponent is \[3\]")],
        dtypes=NUMBERS,
        tolerance=POLYNOMIAL,
        cpu=CPU_EVERY_TYPE,
        cuda=CUDA_ELEMENTWISE,
    ),
    Record(
        "replace_nan",
        lambda x, value: np.where(np.isnan(x), value, x),
        samples=lambda t: [Call(np.array([1, np.nan, -2], t.dtype), 3.0)],
        bad=lambda t: [(Call(t(2), "3"), "value must be a number")],
        dtypes=FLOATS,
        tolerance=EXACT,
        cpu=CPU_EVERY_TYPE,
        cuda=CUDA_ELEMENTWISE,
    ),
    Record(
        "silu_and_mul",
        silu_and_mul,
        samples=lambda t: [Call(t(*shape)) for shape in [(2,), (3, 74), (2, 3, 130), (0, 4)]],
        bad=lambda t: [(Call(t(2, 3)), "input must end in an even size")],
        dtypes=FLOATS,
        tolerance=POLYNOMIAL,
        cpu=CPU_EVERY_TYPE,
        cuda=CUDA_ELEMENTWISE,
    ),
    Record(
        "where",
        np.where,
        samples=lambda t: [Call(t(3, 1, dtype="bool"), t(3, 9), t(9))],
        bad=lambda t: [(Call(t(2), t(2), t(2)), "condition")],
        dtypes=ALL,
        tolerance=EXACT,
        cpu=CPU_EVERY_TYPE,
        cuda=CUDA_ELEMENTWISE,
        in_place=(1,),
    ),
]
