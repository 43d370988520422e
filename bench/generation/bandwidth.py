"""Relates the speed of decoding to the fastest that memory can be read.

On a shared host that limit changes within seconds, so it is measured between short bursts of steps.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.generation.checkpoints import Checkpoint
from bench.generation.comparison import Schedule
from bench.generation.engines import INFINI, INFINI_PLAIN, Start
from bench.generation.tasks import Decoding, decode, some_tokens
from bench.generation.tools import run
from bench.harness.report import print_header, print_row

SOURCE = Path(__file__).with_name("read_bandwidth.cc")
FLAGS = ["-std=c++17", "-O2", "-march=native", "-pthread"]
BURST_STEPS = 16

#: Measures bytes per second.
Meter = Callable[[], float]


@contextmanager
def open_meter(threads: int) -> Iterator[Meter]:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, SOURCE.stem)
        run(os.environ.get("CXX", "c++"), *FLAGS, SOURCE, "-o", program)
        pipe = subprocess.PIPE
        with subprocess.Popen([program, str(threads)], stdin=pipe, stdout=pipe, text=True) as meter:

            def measure() -> float:
                assert meter.stdout is not None
                print(file=meter.stdin, flush=True)
                return float(meter.stdout.readline())

            yield measure


def bursts(start: Start, task: Decoding, meter: Meter) -> Iterator[tuple[float, float]]:
    """The tokens per second of each, and the mean of the limits before and after it."""
    ids = some_tokens(task.context + task.steps)
    feed = start(len(ids))
    feed(ids[: task.context])
    before = meter()
    for first in range(task.context, len(ids), BURST_STEPS):
        rate = decode(feed, ids[first : first + BURST_STEPS]).tokens_per_second
        after = meter()
        yield rate, (before + after) / 2
        before = after


def figures_of(size: int, samples: Sequence[tuple[float, float]]) -> list[str]:
    streamed = statistics.median(size * rate for rate, _ in samples)
    limits = [limit for _, limit in samples]
    share = statistics.median(size * rate / limit for rate, limit in samples)
    rates = [streamed, statistics.median(limits), max(limits)]
    return [*(f"{rate / 1e9:.1f}" for rate in rates), f"{share:.0%}"]


def compare(checkpoints: Sequence[Checkpoint], task: Decoding, schedule: Schedule) -> None:
    """A step reads each weight once. The KV cache, which it also reads, is not counted."""
    figures = ["Weights, MB"]
    for threads in schedule.threads:
        figures += [f"{threads} thread(s), GB/s", "Read bandwidth", "Its highest", "Share"]
    print_header(["Model", "Engine"], figures, f"Weights streamed in {task}")
    for checkpoint in checkpoints:
        if checkpoint.is_from_genai:
            continue  # Its weights are not the checkpoint's.
        size = checkpoint.parameter_bytes()
        for engine in (INFINI, INFINI_PLAIN):
            cells = [checkpoint.name, engine.name, f"{size / 1e6:.0f}"]
            for threads in schedule.threads:
                samples: list[tuple[float, float]] = []
                with open_meter(threads) as meter:
                    for _ in range(schedule.rounds):
                        samples += bursts(engine.load(checkpoint, threads), task, meter)
                cells += figures_of(size, samples)
            print_row(cells)
