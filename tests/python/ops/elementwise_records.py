"""Operators that treat each element alone."""

import math

import numpy as np
from record import (
    ALL,
    EXACT,
    FLOATS,
    INTEGERS,
    NUMBERS,
    ONE_ROUNDING,
    SIGNED,
    Call,
    Record,
    Tolerance,
)

POLYNOMIAL = Tolerance(8, "a polynomial and a few steps around it each round")
GATE = Tolerance(8, "a sum near 1 cancels before it scales the input", terms=1)
TWO_TERMS = Tolerance(2, "a product rounds before a sum that may cancel", terms=8)
SHAPES = [(), (0, 3), (5,), (3, 37), (2, 3, 70)]
PAIRS = [((), ()), ((0, 3), (1, 3)), ((3, 37), (3, 37)), ((2, 3, 70), (70,)), ((3, 1), (2, 1, 19))]

erf = np.vectorize(math.erf, otypes=[float])
erfc = np.vectorize(math.erfc, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def booleans(*_):
    return ["bool"]


def unary(name, reference, tolerance, family="vector", dtypes=FLOATS, low=-4, named=None, **more):
    return Record(
        name,
        reference,
        lambda t: [Call(t(*shape, low=low), **named or {}) for shape in SHAPES],
        lambda t: [
            (Call(1.5), "input must be a tensor"),
            (Call(t(2), axis=0), 'no argument "axis"'),
        ],
        dtypes,
        tolerance,
        family,
        in_place=(0,),
        **more,
    )


def mismatches(t):
    return [
        (Call(t(2, 3), t(2, 4)), r"input is \[2, 3\] and \w+ is \[2, 4\]"),
        (Call(t(2), t(2, dtype="int8")), "int8"),
    ]


def binary(name, reference, tolerance, dtypes, family="reference", low=-2, **more):
    return Record(
        name,
        reference,
        lambda t: [Call(t(*a), t(*b, low=low)) for a, b in PAIRS],
        mismatches,
        dtypes,
        tolerance,
        family,
        in_place=(0, 1),
        **more,
    )


def add_scaled(x, y, alpha=1):
    return x + np.array(alpha).astype(x.dtype) * y


def scaled_samples(t):
    alpha = -0.75 if t.dtype in FLOATS else 3
    return [Call(t(*a), t(*b), alpha) for a, b in PAIRS] if t.dtype != "bool" else []


def divide(x, y):
    return x / y if x.dtype.kind == "f" else np.trunc(x / y).astype(x.dtype)


def clamp(x, min=None, max=None):
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def cast(x, to):
    if x.dtype.kind == "f" and to in INTEGERS:
        return np.clip(x, np.iinfo(to).min, np.iinfo(to).max).astype(to)
    return x.astype(np.float64 if to in FLOATS else to)


def cast_samples(t):
    def family(to):
        if {t.dtype, to} in ({"float32", other} for other in ("int8", "uint8", "int32")):
            return "integers"
        return None if to in FLOATS[:3] else "reference"

    return [
        Call(t(3, 21, low=0 if to == "float16" else -2), to).served_by(family(to)) for to in ALL
    ]


def multiply_add_samples(t):
    family = "vector" if t.dtype == "float32" else "reference"
    # Quarters, whose products no type has to round.
    x = t.indices(2, 3, 37, low=-8, high=8, dtype=t.dtype) / np.array(4, t.dtype)
    return [Call(x, x[0, :, :1].copy(), t(37), "relu").served_by(family)]


RECORDS = [
    unary("abs", np.abs, EXACT, dtypes=NUMBERS),
    unary("ceil", np.ceil, EXACT, "reference"),
    unary("copy", np.copy, EXACT, "reference", ALL),
    unary("cos", np.cos, POLYNOMIAL),
    unary("erf", erf, POLYNOMIAL),
    unary("exp", np.exp, POLYNOMIAL),
    unary("floor", np.floor, EXACT, "reference"),
    unary("gelu", lambda x: x * erfc(-x / math.sqrt(2)) / 2, GATE),
    unary("gelu_tanh", lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)), GATE),
    unary(
        "hard_sigmoid", lambda x, alpha: np.clip(alpha * x + 0.5, 0, 1), GATE, named={"alpha": 0.2}
    ),
    unary("hard_swish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1), GATE),
    unary("is_nan", np.isnan, EXACT, "reference", result_types=booleans),
    unary(
        "leaky_relu",
        lambda x, alpha: np.where(x < 0, x * alpha, x),
        ONE_ROUNDING,
        named={"alpha": 0.375},
    ),
    unary("log", np.log, POLYNOMIAL, "reference", low=0.1),
    unary("logical_not", np.logical_not, EXACT, dtypes=("bool",)),
    unary("neg", np.negative, EXACT, dtypes=FLOATS + SIGNED),
    unary("reciprocal", np.reciprocal, ONE_ROUNDING, low=0.1),
    unary("relu", lambda x: np.maximum(x, 0), EXACT, dtypes=NUMBERS),
    unary("sigmoid", sigmoid, POLYNOMIAL),
    unary("silu", lambda x: x * sigmoid(x), POLYNOMIAL),
    unary("sin", np.sin, POLYNOMIAL),
    unary("softplus", lambda x: np.log1p(np.exp(x)), POLYNOMIAL, "reference"),
    unary("sqrt", np.sqrt, ONE_ROUNDING, low=0),
    unary("tanh", np.tanh, POLYNOMIAL),
    binary("div", divide, ONE_ROUNDING, NUMBERS, "vector", low=0.1),
    binary("equal", np.equal, EXACT, ALL, result_types=booleans),
    binary("less", np.less, EXACT, NUMBERS, result_types=booleans),
    binary("less_equal", np.less_equal, EXACT, NUMBERS, result_types=booleans),
    binary("logical_and", np.logical_and, EXACT, ("bool",)),
    binary("logical_or", np.logical_or, EXACT, ("bool",)),
    binary("logical_xor", np.logical_xor, EXACT, ("bool",)),
    binary("maximum", np.maximum, EXACT, ALL, "vector"),
    binary("minimum", np.minimum, EXACT, ALL, "vector"),
    binary("mul", np.multiply, ONE_ROUNDING, ALL, "vector"),
    binary("sub", np.subtract, ONE_ROUNDING, NUMBERS, "vector"),
    binary("swiglu", lambda x, gate: x * gate * sigmoid(gate), POLYNOMIAL, FLOATS, "vector"),
    Record(
        "add",
        add_scaled,
        lambda t: [Call(t(*a), t(*b)) for a, b in PAIRS] + scaled_samples(t),
        lambda t: [*mismatches(t), (Call(t(2, dtype="int8"), t(2, dtype="int8"), 0.5), "alpha")],
        ALL,
        TWO_TERMS,
        "vector",
        in_place=(0, 1),
    ),
    Record(
        "cast",
        cast,
        cast_samples,
        lambda t: [(Call(t(2), "complex64"), "complex64"), (Call(t(2)), "give the type")],
        ALL,
        ONE_ROUNDING,
        "vector",
        result_types=lambda call, _: [call.arguments[1]],
        in_place=(0,),
    ),
    Record(
        "clamp",
        clamp,
        lambda t: [
            Call(t(3, 37), 0, 1),
            Call(t(5), 1, 0),
            Call(t(5), None, 1),
            Call(t(0), min=1),
            Call(t(3, 37), t(37), t(3, 1)),
            Call(t(3, 37), t(), None),
            Call(t(9), None, t(9)),
        ],
        lambda t: [
            (Call(t(2), 0, t(2)), "max must be a number"),
            (Call(t(2), t(3)), r"min is \[3\]"),
        ],
        NUMBERS,
        EXACT,
        "vector",
        in_place=(0,),
    ),
    Record(
        "multiply_add",
        lambda x, scale, shift, _: np.maximum(x * scale + shift, 0),
        multiply_add_samples,
        lambda t: [(Call(t(2), t(2), t(2), "soft"), "unknown activation")],
        FLOATS,
        TWO_TERMS,
        "vector",
        in_place=(0,),
    ),
    Record(
        "pow",
        lambda x, exponent: x ** exponent.astype(x.dtype),
        lambda t: [Call(t(3, 9, low=0.1), t.indices(9, low=0, high=4))],
        lambda t: [(Call(t(2), t(3)), r"exponent is \[3\]")],
        NUMBERS,
        POLYNOMIAL,
    ),
    Record(
        "replace_nan",
        lambda x, value: np.where(np.isnan(x), value, x),
        lambda t: [Call(np.array([1, np.nan, -2], t.dtype), 3.0)],
        lambda t: [(Call(t(2), "3"), "value must be a number")],
        FLOATS,
        EXACT,
        "vector",
    ),
    Record(
        "where",
        np.where,
        lambda t: [Call(t(3, 1, dtype="bool"), t(3, 9), t(9))],
        lambda t: [(Call(t(2), t(2), t(2)), "condition")],
        ALL,
        EXACT,
        in_place=(1,),
    ),
]
