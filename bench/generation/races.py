"""Times engines in alternating rounds, and prints them in pairs."""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from infini import _timing
from report import print_row

from generation.checkpoints import Checkpoint
from generation.engines import Engine
from generation.tables import print_header
from generation.tasks import Task, Timing

#: Loads a model for so many threads, times it once and frees it.
Contestant = Callable[[int], Timing]
#: By the number of threads, then the contestant's name, then the round.
Results = dict[int, dict[str, list[Timing]]]


def contestants_of(
    engines: Sequence[Engine], checkpoint: Checkpoint, task: Task
) -> dict[str, Contestant]:
    def contestant(engine: Engine) -> Contestant:
        return lambda threads: task.time(engine.load(checkpoint, threads))

    return {engine.name: contestant(engine) for engine in engines}


def median_rate(timings: Sequence[Timing]) -> float:
    return statistics.median(timing.tokens_per_second for timing in timings)


def median_ratio(own: Sequence[Timing], peer: Sequence[Timing]) -> float:
    """Above 1 where the peer is slower."""
    rounds = zip(own, peer, strict=True)
    return statistics.median(a.tokens_per_second / b.tokens_per_second for a, b in rounds)


def error_text(own: Timing, peer: Timing) -> str:
    if own.logits is None or peer.logits is None:
        return ""
    return f"{_timing.relative_error(own.logits, peer.logits):.0e}"


@dataclass(frozen=True)
class Schedule:
    threads: Sequence[int]
    rounds: int

    def race(self, contestants: Mapping[str, Contestant]) -> Results:
        return {threads: self._alternate(contestants, threads) for threads in self.threads}

    def print_header(self, title: str) -> None:
        figures = []
        for threads in self.threads:
            figures += [f"{threads} thread(s), tokens/s", "Peer", "Ratio"]
        print_header(title, ["Model", "Engine", "Peer"], [*figures, "Logits apart"])

    def print_pair(self, model: str, own: str, peer: str, results: Results) -> None:
        cells = [model, own, peer]
        for timings in results.values():
            cells += [f"{median_rate(timings[name]):.1f}" for name in (own, peer)]
            cells.append(f"{median_ratio(timings[own], timings[peer]):.2f}")
        print_row([*cells, error_text(timings[own][0], timings[peer][0])])

    def _alternate(
        self, contestants: Mapping[str, Contestant], threads: int
    ) -> dict[str, list[Timing]]:
        timings: dict[str, list[Timing]] = {name: [] for name in contestants}
        turns = list(contestants)
        for _ in range(self.rounds):
            for name in turns:
                gc.collect()  # The last engine's threads end with it.
                time.sleep(_timing.PAUSE_SECONDS)
                timings[name].append(contestants[name](threads))
            turns.reverse()
        return timings
