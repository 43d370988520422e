"""Measures load time and peak memory, each in a fresh process."""

from __future__ import annotations

import multiprocessing
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

from report import print_row, resident_megabytes

from generation.checkpoints import Checkpoint
from generation.engines import Engine, own_engines, peer_engines
from generation.races import Schedule
from generation.tables import print_header
from generation.tasks import Decoding, Prompt

Figures = tuple[float, float, float]


def measure(engine: Engine, checkpoint: Checkpoint, threads: int, task: Decoding) -> Figures:
    """The milliseconds to load and to the first token, and the peak megabytes beyond imports."""
    before, begin = resident_megabytes("VmRSS"), time.perf_counter()
    start = engine.load(checkpoint, threads)
    loaded = time.perf_counter() - begin
    Prompt(task.context).run(start)
    answered = time.perf_counter() - begin
    task.run(start)
    return loaded * 1e3, answered * 1e3, resident_megabytes("VmHWM") - before


def in_fresh_process(
    engine: Engine, checkpoint: Checkpoint, threads: int, task: Decoding
) -> Figures:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, engine, checkpoint, threads, task).result()


def compare(checkpoints: Sequence[Checkpoint], task: Decoding, schedule: Schedule) -> None:
    figures = []
    for threads in schedule.threads:
        figures += [f"{threads} thread(s), load, ms", "With the prompt, ms", "Peak, MB"]
    print_header(f"Load time and peak memory: {task}", ["Model", "Engine"], figures)
    for checkpoint in checkpoints:
        engines = own_engines(checkpoint) + peer_engines(checkpoint)
        rows = [[checkpoint.name, engine.name] for engine in engines]
        for threads in schedule.threads:
            samples: list[list[Figures]] = [[] for _ in engines]
            for _ in range(schedule.rounds):
                for engine, rounds in zip(engines, samples, strict=True):
                    rounds.append(in_fresh_process(engine, checkpoint, threads, task))
            for row, rounds in zip(rows, samples, strict=True):
                row += [f"{statistics.median(column):.0f}" for column in zip(*rounds, strict=True)]
        for row in rows:
            print_row(row)
