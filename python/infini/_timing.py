"""The timing harness of `infini bench` and of every benchmark in bench/.

The speed of a shared machine drifts, so what is compared takes turns in short blocks, and a ratio
is the median of the ratios within each round.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

_Result = TypeVar("_Result")
Call = Callable[[], object]

#: Idle threads spin for a while before they sleep, and would slow the next engine's block.
PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class Method:
    """How calls are timed. The defaults suit a whole model on the CPU."""

    rounds: int
    #: The length of the untimed block that each call gets first. Every block has at least one call.
    warm_up_seconds: float = 0.5
    block_seconds: float = 0.2
    pause_seconds: float = PAUSE_SECONDS
    #: How many calls are timed as one sample.
    calls_per_sample: int = 1
    #: Waits for the work that a sample has queued on a device.
    synchronize: Call | None = None


def timed(call: Callable[[], _Result]) -> tuple[float, _Result]:
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def interleave(measurements: Sequence[Callable[[], _Result]], rounds: int) -> list[list[_Result]]:
    """The results of each measurement, by round. Every other round runs in reverse order."""
    results: list[list[_Result]] = [[] for _ in measurements]
    turns = list(zip(measurements, results, strict=True))
    for _ in range(rounds):
        for measure, collected in turns:
            collected.append(measure())
        turns.reverse()
    return results


def time_calls(calls: Sequence[Call], method: Method) -> list[list[float]]:
    """The seconds that each call takes, by round."""
    for call in calls:
        _time_block(call, method, method.warm_up_seconds)
    blocks = [partial(_time_block, call, method, method.block_seconds) for call in calls]
    return interleave(blocks, method.rounds)


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """Round by round. With a baseline's times first, it is above 1 where the baseline is slower."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def _time_block(call: Call, method: Method, seconds: float) -> float:
    """The median time of a call, from as many samples as fit."""
    if method.pause_seconds > 0:
        time.sleep(method.pause_seconds)
        call()  # It wakes the threads.
    sample = _sample_of(call, method)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        sample()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / method.calls_per_sample


def _sample_of(call: Call, method: Method) -> Call:
    if method.calls_per_sample == 1 and method.synchronize is None:
        return call  # A wrapper would add a tenth to the time of a tiny operator.

    def sample() -> None:
        for _ in range(method.calls_per_sample):
            call()
        if method.synchronize is not None:
            method.synchronize()

    return sample
