"""Measures load plus first run, and peak memory, against ONNX Runtime, each in a fresh process."""

from __future__ import annotations

import argparse
import statistics
from functools import partial
from pathlib import Path

from infini import _timing
from infini._baseline import Arrays

from bench.harness.engines import ENGINES
from bench.harness.processes import in_fresh_process, resident_megabytes
from bench.harness.report import print_header, print_row

NAMES = ("Infini", "ONNX Runtime")


def start(engine: str, path: str, inputs: Arrays, threads: int) -> tuple[float, float]:
    """Returns the milliseconds, and the peak megabytes beyond those of the imported engines."""
    import onnxruntime  # noqa: F401, PLC0415 - so that its import is not counted

    before = resident_megabytes("VmRSS")
    seconds, _ = _timing.timed(lambda: ENGINES[engine](path, threads)(inputs))
    return seconds * 1e3, resident_megabytes("VmHWM") - before


def main() -> None:
    # The fresh processes import this module, and need no PyTorch.
    from bench.models.workloads import workloads  # noqa: PLC0415

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["main"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print_header(["Model"], ["Load and first run, ms", "ONNX Runtime", "Peak, MB", "ONNX Runtime"])
    for name, case in workloads(arguments.models, "torchscript", Path("build/models")).items():
        starts = [
            partial(in_fresh_process, start, engine, case.path, case.inputs[0], arguments.threads)
            for engine in NAMES
        ]
        by_engine = _timing.interleave(starts, arguments.rounds)
        medians = [
            statistics.median(figures[index] for figures in rounds)
            for index in range(2)
            for rounds in by_engine
        ]
        print_row([name, *(f"{median:.0f}" for median in medians)])


if __name__ == "__main__":
    main()
