"""Times engines against each other, for `infini bench` and the benchmark suite."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import Error

Arrays = Mapping[str, NDArray[Any]]
Engine = Callable[[], Sequence[NDArray[Any]]]

WARM_UP_SECONDS = 0.5
BLOCK_SECONDS = 0.2
# Idle threads spin for a while before they sleep, and would slow the other engine's block.
PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class Race:
    """Seconds per run, round by round, and how far the outputs are apart."""

    own: list[float]
    peer: list[float]
    error: float

    @property
    def ratios(self) -> list[float]:
        """Above 1 where the peer is slower."""
        return [peer / own for own, peer in zip(self.own, self.peer, strict=True)]


def flattened(outputs: Iterable[Any]) -> list[NDArray[Any]]:
    """Puts a sequence's elements in its place, and drops optionals without a value."""
    values = (value if isinstance(value, list) else [value] for value in outputs)
    return [array for value in values for array in value if array is not None]


def _norm(values: NDArray[Any]) -> Any:
    """Not numpy.linalg.norm, whose BLAS threads would go on spinning during the race."""
    return np.sqrt(np.sum(np.square(values)))


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """Returns the relative L2 error. NaN and infinities must be in the same places."""
    if actual.shape != expected.shape:
        return float("inf")
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return float("inf")
    ours, theirs = ours[finite], theirs[finite]
    scale = np.abs(theirs).max(initial=0)  # Squares of float64 could overflow, or vanish.
    if scale == 0:
        return float(_norm(ours))
    return float(_norm(ours / scale - theirs / scale) / _norm(theirs / scale))


def time_block(engine: Engine, seconds: float = BLOCK_SECONDS) -> float:
    """Returns the median time of a run, after a pause and one run that wakes the threads."""
    time.sleep(PAUSE_SECONDS)
    engine()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        engine()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_alone(engine: Engine, rounds: int) -> list[float]:
    time_block(engine, WARM_UP_SECONDS)
    return [time_block(engine) for _ in range(rounds)]


def race(own: Engine, peer: Engine, rounds: int, tolerance: float) -> Race:
    """Checks that the outputs agree, then alternates the engines in short blocks."""
    ours, theirs = own(), peer()
    if len(ours) != len(theirs):
        raise Error(f"the outputs differ: there are {len(ours)}, and {len(theirs)} in the peer")
    error = max(map(relative_error, ours, theirs), default=0.0)
    if not error <= tolerance:
        raise Error(
            f"the outputs differ by a relative L2 error of {error:.1e}, above the tolerance "
            f"of {tolerance:.0e}, so the speeds are not compared"
        )
    time_block(own, WARM_UP_SECONDS)
    time_block(peer, WARM_UP_SECONDS)
    result = Race([], [], error)
    turns = [(own, result.own), (peer, result.peer)]
    for _ in range(rounds):
        for engine, times in turns:
            times.append(time_block(engine))
        turns.reverse()
    return result


def onnxruntime_engine(path: str, inputs: Arrays, threads: int) -> Engine:
    """Returns a run of the model in ONNX Runtime on the CPU, with all its optimisations."""
    try:
        import onnxruntime  # noqa: PLC0415 - optional
    except ImportError:
        raise Error("ONNX Runtime is not installed; run `pip install onnxruntime`") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    feeds = dict(inputs)
    try:
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        session.run(None, feeds)
    except Exception as error:  # Its error classes share no narrower base.
        raise Error(f"ONNX Runtime cannot run this model: {error}") from None
    return lambda: flattened(session.run(None, feeds))
