"""Times engines in alternating rounds, and prints them in pairs."""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from infini import _baseline, _timing

from bench.generation.checkpoints import Checkpoint
from bench.generation.engines import Engine
from bench.generation.tasks import Task, Timing
from bench.harness.report import print_header, print_row

#: Loads a model for so many threads, times it once and frees it.
Measurement = Callable[[int], Timing]
#: By the number of threads, then the measurement's name, then the round.
Results = dict[int, dict[str, list[Timing]]]


def measurements_of(
    engines: Sequence[Engine], checkpoint: Checkpoint, task: Task
) -> dict[str, Measurement]:
    def measurement(engine: Engine) -> Measurement:
        return lambda threads: task.time(engine.load(checkpoint, threads))

    return {engine.name: measurement(engine) for engine in engines}


def rates_of(timings: Sequence[Timing]) -> list[float]:
    return [timing.tokens_per_second for timing in timings]


def after_pause(measurement: Measurement, threads: int) -> Timing:
    gc.collect()  # The last engine's threads end with it.
    time.sleep(_timing.PAUSE_SECONDS)
    return measurement(threads)


def error_text(own: Timing, baseline: Timing) -> str:
    if own.logits is None or baseline.logits is None:
        return ""
    return f"{_baseline.relative_error(own.logits, baseline.logits):.0e}"


@dataclass(frozen=True)
class Schedule:
    threads: Sequence[int]
    rounds: int

    def measure(self, measurements: Mapping[str, Measurement]) -> Results:
        results = {}
        for threads in self.threads:
            turns = [partial(after_pause, each, threads) for each in measurements.values()]
            timings = _timing.interleave(turns, self.rounds)
            results[threads] = dict(zip(measurements, timings, strict=True))
        return results

    def print_header(self, title: str) -> None:
        figures = []
        for threads in self.threads:
            figures += [f"{threads} thread(s), tokens/s", "Baseline", "Ratio"]
        print_header(["Model", "Engine", "Baseline"], [*figures, "Logit error"], title)

    def print_pair(self, model: str, own: str, baseline: str, results: Results) -> None:
        cells = [model, own, baseline]
        for timings in results.values():
            ours, theirs = rates_of(timings[own]), rates_of(timings[baseline])
            cells += [f"{statistics.median(rates):.1f}" for rates in (ours, theirs)]
            cells.append(f"{_timing.median_ratio(ours, theirs):.2f}")
        print_row([*cells, error_text(timings[own][0], timings[baseline][0])])
