"""Checks pretrained models against ONNX Runtime, and prints each one's error and speed ratio."""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Sequence
from typing import Any

import infini
import numpy as np
import onnxruntime
from infini import _timing
from numpy.typing import NDArray
from pretrained_cases import CASES, Case
from report import cpu_name, print_row

TOLERANCE = 1e-4
MIN_COSINE = 0.99
Results = Sequence[NDArray[Any]]


def largest_error(actual: Results, expected: Results) -> float:
    return max(_timing.relative_error(*pair) for pair in zip(actual, expected, strict=True))


def cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    return float(np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b)))


def engines(path: str, case: Case, threads: int) -> tuple[_timing.Engine, _timing.Engine]:
    model = infini.load(path, threads=threads)
    peer = _timing.onnxruntime_engine(path, case.inputs, threads)
    return lambda: list(model.run(case.inputs).values()), peer


def compare(case: Case) -> tuple[bool, str]:
    """Returns whether the outputs are close enough, and how close they are."""
    own, peer = (engine() for engine in engines(case.path, case, threads=2))
    if case.is_quantised:
        lowest = min(cosine(*pair) for pair in zip(own, peer, strict=True))
        return lowest >= MIN_COSINE, f"cosine {lowest:.4f}"
    error = largest_error(own, peer)
    if error <= TOLERANCE:
        return True, f"{error:.0e}"
    if case.in_float64 is not None:
        exact = case.in_float64()
        ours, theirs = largest_error(own, exact), largest_error(peer, exact)
        return ours <= theirs, f"{error:.0e}; from float64 {ours:.0e}, the peer {theirs:.0e}"
    if case.exact_part is None or not np.isfinite(error):
        return False, f"{error:.0e}"
    part = largest_error(*(engine() for engine in engines(case.exact_part(), case, threads=2)))
    return part <= TOLERANCE, f"{part:.0e} with fixed phases"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), metavar="|".join(CASES))
    parser.add_argument("--threads", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    cases = {name: CASES[name]() for name in arguments.models}

    print(
        f"{cpu_name()}; Infini {infini.__version__} ({infini.cpu_instruction_set()}); "
        f"ONNX Runtime {onnxruntime.__version__}\n"
    )
    timings = [
        title for count in arguments.threads for title in (f"{count} thread(s), ms", "Ratio")
    ]
    print_row(["Model", "Error", *timings])
    print_row(["---", "---"] + ["--:"] * len(timings))
    failures = 0
    for name, case in cases.items():
        is_close, closeness = compare(case)
        failures += not is_close
        cells = [name, closeness if is_close else f"FAILED: {closeness}"]
        for threads in arguments.threads:
            race = _timing.race(*engines(case.path, case, threads), arguments.rounds, np.inf)
            cells += [
                f"{statistics.median(race.own) * 1e3:.0f}",
                f"{statistics.median(race.ratios):.2f}",
            ]
        print_row(cells)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
