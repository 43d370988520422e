"""Measures load time and peak memory, each in a fresh process."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from functools import partial

from infini import _timing

from bench.generation.checkpoints import Checkpoint
from bench.generation.comparison import Schedule
from bench.generation.engines import Engine, baseline_engines, own_engines
from bench.generation.tasks import Decoding, Prefill
from bench.harness.processes import in_fresh_process, resident_megabytes
from bench.harness.report import print_header, print_row

Figures = tuple[float, float, float]


def measure(engine: Engine, checkpoint: Checkpoint, threads: int, task: Decoding) -> Figures:
    """The milliseconds to load and to the first token, and the peak megabytes beyond imports."""
    before = resident_megabytes("VmRSS")
    loading, start = _timing.timed(lambda: engine.load(checkpoint, threads))
    prefill, _ = _timing.timed(lambda: Prefill(task.context).run(start))
    task.run(start)
    return loading * 1e3, (loading + prefill) * 1e3, resident_megabytes("VmHWM") - before


def compare(checkpoints: Sequence[Checkpoint], task: Decoding, schedule: Schedule) -> None:
    figures = []
    for threads in schedule.threads:
        figures += [f"{threads} thread(s), load, ms", "With prefill, ms", "Peak, MB"]
    print_header(["Model", "Engine"], figures, f"Load time and peak memory: {task}")
    for checkpoint in checkpoints:
        engines = own_engines(checkpoint) + baseline_engines(checkpoint)
        rows = [[checkpoint.name, engine.name] for engine in engines]
        for threads in schedule.threads:
            turns = [
                partial(in_fresh_process, measure, engine, checkpoint, threads, task)
                for engine in engines
            ]
            samples = _timing.interleave(turns, schedule.rounds)
            for row, rounds in zip(rows, samples, strict=True):
                row += [f"{statistics.median(column):.0f}" for column in zip(*rounds, strict=True)]
        for row in rows:
            print_row(row)
