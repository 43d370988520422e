"""What a test record says of an operator: samples, bad inputs, a reference and a tolerance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  # It teaches NumPy the name "bfloat16".
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Reference: TypeAlias = Callable[..., Any]

#: The types that most tuned kernels take.
TUNED = ("float32", "float16", "bfloat16")
FLOATS = (*TUNED, "float64")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
NUMBERS = FLOATS + INTEGERS
ALL = (*NUMBERS, "bool")


class Call:
    """The arguments of one call, without its outputs."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self.arguments, self.named = arguments, named
        self.cpu: Kernels | None = None

    def served_by(self, cpu: Kernels) -> Call:
        """Marks a sample that runs on other CPU kernels than the rest of its record."""
        self.cpu = cpu
        return self

    def map(self, function: Callable[[Array], Any]) -> Call:
        """The same call with `function` applied to every array."""

        def visit(value: Any) -> Any:
            if isinstance(value, list):
                return [visit(item) for item in value]
            return function(value) if isinstance(value, np.ndarray) else value

        return Call(*map(visit, self.arguments), **{k: visit(v) for k, v in self.named.items()})


class Random:
    """Makes seeded arrays of one type, unless told another. `t(2, 3)` has shape [2, 3]."""

    def __init__(self, dtype: str, seed: int = 0) -> None:
        self.dtype = dtype
        self._generator = np.random.default_rng(seed)

    def __call__(
        self, *shape: int, low: float = -2, high: float = 2, dtype: str | None = None
    ) -> Array:
        """Floats lie between `low` and `high`, and integers in 50 times that range."""
        dtype = dtype or self.dtype
        if dtype in FLOATS:
            return self._generator.uniform(low, high, shape).astype(dtype)
        if dtype == "bool":
            return self.integers(*shape, low=0, high=2, dtype=dtype)
        lowest = max(int(np.ceil(50 * low)), np.iinfo(dtype).min)
        return self.integers(*shape, low=lowest, high=int(50 * high), dtype=dtype)

    def integers(self, *shape: int, low: int, high: int, dtype: str = "int64") -> Array:
        """Whole numbers from `low` up to, but without, `high`."""
        return self._generator.integers(low, high, shape).astype(dtype)

    def fractions(self, *shape: int, denominator: int) -> Array:
        """Multiples of 1 / `denominator` between -2 and 2, for arithmetic that must not round."""
        bound = 2 * denominator
        return (self.integers(*shape, low=-bound, high=bound) / denominator).astype(self.dtype)


@dataclass(frozen=True)
class Tolerance:
    """An error of `units` roundings in float32, or in float64 for results of that type.

    A float16 or bfloat16 result may also be rounded once to its own type.
    """

    units: float
    reason: str
    #: The size of the terms of a sum. Where they cancel, the error is relative to this size.
    terms: float = 0
    #: How many intermediate values a kernel may round to float16 or bfloat16 as well.
    intermediate_roundings: int = 0
    #: How much larger than the result those values may be.
    intermediate_excess: float = 0


EXACT = Tolerance(0, "it selects or copies elements")
ONE_ROUNDING = Tolerance(1, "IEEE arithmetic rounds once")


class Kernels:
    """The kernels that a device is expected to choose from, and the types that they take.

    A name is that of `infini.ops.last_kernel()` up to its dot: "gemm" for "gemm.avx2".
    """

    def __init__(self, *names: str, dtypes: tuple[str, ...] = TUNED) -> None:
        self._names = dict.fromkeys(dtypes, names)

    def __or__(self, other: Kernels) -> Kernels:
        """For an operator whose types are served by different kernels."""
        both = Kernels()
        both._names = self._names | other._names
        return both

    def for_type(self, dtype: str) -> tuple[str, ...]:
        """Empty where the CPU uses its reference kernel, or a device falls back to the CPU."""
        return self._names.get(dtype, ())


NO_KERNEL = Kernels()
CPU_VECTOR = Kernels("vector")
CPU_EVERY_TYPE = Kernels("vector", dtypes=ALL)
CPU_COPY = Kernels("copy", dtypes=ALL)
CPU_GEMM = Kernels("gemm")
CPU_TYPED_GEMM = Kernels("typed_gemm", dtypes=("float64", "int32", "int64", "uint32", "uint64"))


@dataclass(frozen=True)
class Record:
    """All that the tests know of one function of `infini.ops`."""

    name: str
    #: The same function in NumPy, on float64 for any float type. Several results are a tuple.
    reference: Reference
    _: KW_ONLY
    samples: Callable[[Random], list[Call]]
    #: Calls that must fail, each with a regular expression for the message.
    bad: Callable[[Random], list[tuple[Call, str]]]
    dtypes: tuple[str, ...]
    tolerance: Tolerance
    cpu: Kernels = NO_KERNEL
    cuda: Kernels = NO_KERNEL
    outputs: tuple[str, ...] = ("out",)
    #: The type of each result for a sample and its type, if they are not all the sample's type.
    result_types: Callable[[Call, str], list[str]] | None = None
    #: The positions of the arguments that the operator overwrites with its results.
    updates: tuple[int, ...] = ()
    #: The positions of the arguments that may also be the first output.
    in_place: tuple[int, ...] = ()
    #: An input must rise, so it cannot be tried with one element repeated.
    has_rising_input: bool = False
