"""Measures load plus first run, and peak memory, against ONNX Runtime, each in a fresh process."""

from __future__ import annotations

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from infini._timing import Arrays
from peers import ENGINES
from report import print_row, resident_megabytes

NAMES = ("Infini", "ONNX Runtime")


def start(engine: str, path: str, inputs: Arrays, threads: int) -> tuple[float, float]:
    """Returns the milliseconds, and the peak megabytes beyond those of the imported engines."""
    import onnxruntime  # noqa: F401, PLC0415 - so that its import is not counted

    before, begin = resident_megabytes("VmRSS"), time.perf_counter()
    ENGINES[engine](path, threads)(inputs)
    return (time.perf_counter() - begin) * 1e3, resident_megabytes("VmHWM") - before


def in_fresh_process(engine: str, path: str, inputs: Arrays, threads: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(start, engine, path, inputs, threads).result()


def main() -> None:
    from workloads import workloads  # noqa: PLC0415 - the fresh processes need no PyTorch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["main"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print_row(["Model", "Load and first run, ms", "ONNX Runtime", "Peak, MB", "ONNX Runtime"])
    print_row(["---"] + ["--:"] * 4)
    for name, case in workloads(arguments.models, "torchscript", Path("build/models")).items():
        rounds = [
            [
                in_fresh_process(engine, case.path, case.inputs[0], arguments.threads)
                for engine in NAMES
            ]
            for _ in range(arguments.rounds)
        ]
        medians = [
            statistics.median(pair[engine][figure] for pair in rounds)
            for figure in range(2)
            for engine in range(len(NAMES))
        ]
        print_row([name, *(f"{median:.0f}" for median in medians)])


if __name__ == "__main__":
    main()
