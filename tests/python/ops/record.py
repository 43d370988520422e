"""What a test record says of an operator. test_records.py turns each into many tests."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes  # noqa: F401  # It teaches NumPy the name "bfloat16".
import numpy as np

TUNED = ("float32", "float16", "bfloat16")
FLOATS = (*TUNED, "float64")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
NUMBERS = FLOATS + INTEGERS
ALL = (*NUMBERS, "bool")


class Call:
    """The arguments of one call, without its outputs."""

    def __init__(self, *arguments, **named):
        self.arguments, self.named = arguments, named
        self.family = None

    def served_by(self, family):
        """For a sample that goes to another kernel than the record's."""
        self.family = family
        return self

    def map(self, function):
        """The same call with `function` applied to every array."""

        def visit(value):
            if isinstance(value, list):
                return [visit(item) for item in value]
            return function(value) if isinstance(value, np.ndarray) else value

        return Call(*map(visit, self.arguments), **{k: visit(v) for k, v in self.named.items()})


class Random:
    """Makes arrays of one type, unless told another: `t(2, 3)`."""

    def __init__(self, dtype, seed=0):
        self.dtype = dtype
        self.generator = np.random.default_rng(seed)

    def __call__(self, *shape, low=-2, high=2, dtype=None):
        dtype = dtype or self.dtype
        if dtype in FLOATS:
            return self.generator.uniform(low, high, shape).astype(dtype)
        if dtype == "bool":
            return self.generator.integers(0, 2, shape).astype(bool)
        low = max(int(np.ceil(50 * low)), np.iinfo(dtype).min)
        return self.generator.integers(low, 50 * high, shape).astype(dtype)

    def indices(self, *shape, low, high, dtype="int64"):
        return self.generator.integers(low, high, shape).astype(dtype)


@dataclass(frozen=True)
class Tolerance:
    """An error of `units` roundings in the type that a kernel computes in.

    They are relative to the result, or to `terms` if that is larger: the size of what was summed.
    A half type adds the one rounding of its result.
    """

    units: float
    reason: str
    terms: float = 0


EXACT = Tolerance(0, "it selects or copies elements")
ONE_ROUNDING = Tolerance(1, "IEEE arithmetic rounds once")


@dataclass(frozen=True)
class Record:
    name: str
    # The same function on arrays whose floats are float64. It returns an array for each result.
    reference: Callable
    samples: Callable[[Random], list[Call]]
    # Calls that must fail, each with a pattern for the message.
    bad: Callable[[Random], list[tuple[Call, str]]]
    dtypes: tuple[str, ...]
    tolerance: Tolerance
    # The CPU kernel for float32 and the half types. The others get the reference kernel.
    family: str = "reference"
    outputs: tuple[str, ...] = ("out",)
    # The type of each result, if it is not that of the sample.
    result_types: Callable[[Call, str], list[str]] | None = None
    # The positions of arguments that the operator overwrites with its results.
    updates: tuple[int, ...] = ()
    # The positions of arguments that may also be the first output.
    in_place: tuple[int, ...] = ()
