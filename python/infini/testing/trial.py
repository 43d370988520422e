"""Runs one sample of a record on a device, and compares the results with the reference's."""

from typing import Any

import ml_dtypes
import numpy as np

from infini import ops
from infini.testing.guarded import GuardedTensor
from infini.testing.record import FLOATS, Array, Call, Random, Record, Tolerance


def _widen(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype.name in FLOATS else array


def _allowed_error(expected: Array, dtype: np.dtype[Any], tolerance: Tolerance) -> Any:
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    size = abs(expected)
    # The reference computes in float64 too, and may err as much the other way.
    unit = 2 * 2.0**-53 if limits.bits == 64 else 2.0**-24
    allowed = tolerance.units * unit * np.maximum(size, tolerance.terms)
    if limits.bits == 16 and tolerance.units > 0:
        intermediates = tolerance.intermediate_roundings * (size + tolerance.intermediate_excess)
        allowed += (size + intermediates) * float(limits.eps) / 2
        allowed += float(limits.smallest_subnormal) / 2
    return allowed


def _mismatches(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    """A flag for each element."""
    if actual.dtype.name not in FLOATS:
        return np.asarray(actual != expected)
    with np.errstate(all="ignore"):
        error = abs(_widen(actual) - expected)
        is_close = error <= _allowed_error(expected, actual.dtype, tolerance)
        return np.asarray(~is_close & (actual != expected.astype(actual.dtype)))


class Trial:
    """One sample, placed on a device in one of `LAYOUTS`, with outputs for it."""

    def __init__(self, record: Record, sample: Call, dtype: str, layout: str, device: str) -> None:
        self.record = record
        self._description = f"{dtype}, {layout}, {sample.map(lambda x: [*x.shape]).arguments}"
        # A tensor that is written cannot have a stride of 0.
        written_layout = "dense" if layout == "broadcast" else layout
        self.inputs: list[GuardedTensor] = []

        def place(array: Array) -> GuardedTensor:
            must_differ = record.updates or record.has_rising_input
            tensor = GuardedTensor(array, written_layout if must_differ else layout, device)
            self.inputs.append(tensor)
            return tensor

        self._call = sample.map(place)
        self._expected = self._reference_results(sample)
        types = (
            record.result_types(sample, dtype)
            if record.result_types
            else [dtype] * len(record.outputs)
        )
        self.outputs = {
            name: GuardedTensor(np.ones(like.shape, output_type), written_layout, device)
            for name, like, output_type in zip(record.outputs, self._expected, types, strict=False)
        }

    def _reference_results(self, sample: Call) -> list[Array]:
        # The "broadcast" layout changes a sample's values.
        values = iter([_widen(tensor.initial_values()) for tensor in self.inputs])
        call = sample.map(lambda _: next(values))
        results = self.record.reference(*call.arguments, **call.named)
        return [np.asarray(x) for x in (results if isinstance(results, tuple) else [results])]

    def share_output_with(self, position: int) -> bool:
        """Makes that argument the first output too, if it has the output's shape and type."""
        name, output = next(iter(self.outputs.items()))
        arguments = self._call.arguments
        shared = arguments[position] if position < len(arguments) else None
        if not isinstance(shared, GuardedTensor):
            return False
        if (shared.shape, shared.dtype) != (output.shape, output.dtype):
            return False
        self.outputs[name] = shared
        return True

    def run(self, fallback: bool = True, **options: Any) -> str:
        """Calls the operator with these options of `infini.ops`. Returns the kernel that ran."""
        function = getattr(ops, self.record.name)
        call = self._call
        function(*call.arguments, **call.named, **self.outputs, fallback=fallback, **options)
        return ops.last_kernel()

    def check(self, tolerance: Tolerance | None = None) -> None:
        """Raises AssertionError if a result is wrong, or if any other byte has changed."""
        updated = [self._call.arguments[position] for position in self.record.updates]
        results = [*self.outputs.values(), *filter(None, updated)]
        for result, expected in zip(results, self._expected, strict=True):
            self._compare(result.values(), expected, tolerance or self.record.tolerance)
            if not result.has_intact_guards():
                raise self._failure("memory outside a result has changed")
        if not all(tensor in results or tensor.is_untouched() for tensor in self.inputs):
            raise self._failure("an input has changed")

    def _compare(self, actual: Array, expected: Array, tolerance: Tolerance) -> None:
        if actual.shape != expected.shape:
            raise self._failure(f"a result is {actual.shape}, and the reference {expected.shape}")
        is_wrong = _mismatches(actual, expected, tolerance)
        if is_wrong.any():
            raise self._failure(
                f"{is_wrong.sum()} of {is_wrong.size} elements differ from the reference; the "
                f"first is {actual[is_wrong][0]}, not {expected[is_wrong][0]}"
            )

    def _failure(self, problem: str) -> AssertionError:
        return AssertionError(f"{problem} ({self._description})")


def in_place_trials(record: Record, dtype: str, layout: str, device: str) -> list[Trial]:
    """The trials whose first output is also an argument, for each of `record.in_place`.

    Raises AssertionError if no sample fits one of those positions, which would go untested.
    """
    trials = []
    for position in record.in_place:
        every = (Trial(record, s, dtype, layout, device) for s in record.samples(Random(dtype)))
        fitting = [trial for trial in every if trial.share_output_with(position)]
        if not fitting:
            raise AssertionError(
                f"{record.name}: argument {position} may be the output, but has the output's "
                f"shape and type in no {dtype} sample"
            )
        trials += fitting
    return trials
