"""Runs a model in ONNX Runtime as a baseline, and compares two engines' outputs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import DeviceError, UnsupportedError

Arrays = Mapping[str, NDArray[Any]]
Outputs = Sequence[NDArray[Any]]
#: Runs a loaded model on inputs that it holds.
Engine = Callable[[], Outputs]

#: By precision, the relative L2 error that a model's outputs may have.
TOLERANCES = {"highest": 1e-3, "high": 5e-3, "medium": 5e-2}


def maps_as_matrix(value: Any) -> Any:
    """A list of dicts becomes one array, with its columns in the order of their keys."""
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return value
    return np.array([[row[key] for key in sorted(row)] for row in value], np.float32)


def flattened(outputs: Iterable[Any]) -> list[NDArray[Any]]:
    """Puts a sequence's elements in its place, and drops optionals without a value."""
    values = (
        value if isinstance(value, list) else [value] for value in map(maps_as_matrix, outputs)
    )
    return [array for value in values for array in value if array is not None]


def _norm(values: NDArray[Any]) -> Any:
    """Not numpy.linalg.norm, whose BLAS threads would go on spinning during a benchmark."""
    return np.sqrt(np.sum(np.square(values)))


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """Returns the relative L2 error. NaN and infinities must be in the same places."""
    if actual.shape != expected.shape:
        return float("inf")
    if "O" in (actual.dtype.kind, expected.dtype.kind):
        return 0.0 if np.array_equal(actual, expected) else float("inf")
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return float("inf")
    ours, theirs = ours[finite], theirs[finite]
    scale = np.abs(theirs).max(initial=0)  # Squares of float64 could overflow, or vanish.
    if scale == 0:
        return float(_norm(ours))
    return float(_norm(ours / scale - theirs / scale) / _norm(theirs / scale))


def largest_error(actual: Outputs, expected: Outputs) -> float:
    """The largest relative L2 error among the outputs."""
    if len(actual) != len(expected):
        raise DeviceError(
            f"the outputs differ: there are {len(actual)}, and {len(expected)} in the baseline"
        )
    return max(map(relative_error, actual, expected), default=0.0)


def require_agreement(actual: Outputs, expected: Outputs, tolerance: float) -> float:
    """Returns the largest error. Only engines that agree are worth timing against each other."""
    error = largest_error(actual, expected)
    if not error <= tolerance:
        raise DeviceError(
            f"the outputs differ by a relative L2 error of {error:.1e}, above the tolerance "
            f"of {tolerance:.0e}, so the speeds are not compared"
        )
    return error


def onnxruntime_session(path: str | os.PathLike[str] | bytes, threads: int) -> Any:
    """A session on the CPU, with all of ONNX Runtime's optimisations."""
    try:
        import onnxruntime  # noqa: PLC0415 - optional
    except ImportError:
        raise UnsupportedError(
            "ONNX Runtime is not installed; run `pip install onnxruntime`"
        ) from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its error classes share no narrower base.
        raise UnsupportedError(f"ONNX Runtime cannot run this model: {error}") from None


def onnxruntime_engine(path: str | bytes, inputs: Arrays, threads: int) -> Engine:
    """Returns a run of the model in such a session, which has succeeded once."""
    session, feeds = onnxruntime_session(path, threads), dict(inputs)
    try:
        session.run(None, feeds)
    except Exception as error:
        raise UnsupportedError(f"ONNX Runtime cannot run this model: {error}") from None
    return lambda: flattened(session.run(None, feeds))
