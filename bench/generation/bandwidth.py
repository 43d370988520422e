"""Relates the speed of decoding to the fastest that memory can be read."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from report import print_row

from generation.checkpoints import CHECKPOINTS
from generation.engines import INFINI, INFINI_PLAIN
from generation.races import Results, median_rate
from generation.tables import print_header
from generation.tools import run

SOURCE = Path(__file__).with_name("read_bandwidth.cc")
FLAGS = ["-std=c++17", "-O2", "-march=native", "-pthread"]


def measure(thread_counts: Sequence[int]) -> dict[int, float]:
    """Bytes per second, by the number of threads."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, SOURCE.stem)
        run(os.environ.get("CXX", "c++"), *FLAGS, SOURCE, "-o", program)
        return {threads: float(run(program, threads)) for threads in thread_counts}


def print_shares(decoding: Mapping[str, Results], limits: Mapping[int, float]) -> None:
    """A step reads each weight once. The cache, which it also reads, is not counted."""
    figures = ["Weights, MB"]
    for threads in limits:
        figures += [f"{threads} thread(s), GB/s", "Read bandwidth", "Share"]
    print_header("Weights streamed while decoding", ["Model", "Engine"], figures)
    for name, results in decoding.items():
        if CHECKPOINTS[name].is_from_genai:
            continue  # Its weights are not the checkpoint's.
        size = CHECKPOINTS[name].parameter_bytes()
        for engine in (INFINI, INFINI_PLAIN):
            cells = [name, engine.name, f"{size / 1e6:.0f}"]
            for threads, limit in limits.items():
                rate = size * median_rate(results[threads][engine.name])
                cells += [f"{rate / 1e9:.1f}", f"{limit / 1e9:.1f}", f"{rate / limit:.0%}"]
            print_row(cells)
