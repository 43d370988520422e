"""Checks pretrained models against ONNX Runtime, and prints each one's error and speed ratio."""

from __future__ import annotations

import argparse
import statistics
import sys
from typing import Any

import infini
import numpy as np
import onnxruntime
from infini import _baseline, _timing
from infini._baseline import largest_error
from numpy.typing import NDArray

from bench.harness.report import machine_and_version, print_header, print_row
from bench.models.pretrained_cases import CASES, Case

TOLERANCE = 1e-4
MIN_COSINE = 0.99


def cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    return float(np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b)))


def engines(path: str, case: Case, threads: int) -> tuple[_baseline.Engine, _baseline.Engine]:
    model = infini.load(path, threads=threads)
    baseline = _baseline.onnxruntime_engine(path, case.inputs, threads)
    return lambda: list(model.run(case.inputs).values()), baseline


def compare(case: Case) -> tuple[bool, str]:
    """Returns whether the outputs are close enough, and how close they are."""
    own, baseline = (engine() for engine in engines(case.path, case, threads=2))
    if case.is_quantised:
        lowest = min(cosine(*pair) for pair in zip(own, baseline, strict=True))
        return lowest >= MIN_COSINE, f"cosine {lowest:.4f}"
    error = largest_error(own, baseline)
    if error <= TOLERANCE:
        return True, f"{error:.0e}"
    if case.in_float64 is not None:
        exact = case.in_float64()
        ours, theirs = largest_error(own, exact), largest_error(baseline, exact)
        return ours <= theirs, f"{error:.0e}; from float64 {ours:.0e}, baseline {theirs:.0e}"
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

    print(f"{machine_and_version()}; ONNX Runtime {onnxruntime.__version__}\n")
    timings = [
        title for count in arguments.threads for title in (f"{count} thread(s), ms", "Ratio")
    ]
    print_header(["Model", "Error"], timings)
    failures = 0
    for name, case in cases.items():
        is_close, closeness = compare(case)
        failures += not is_close
        cells = [name, closeness if is_close else f"FAILED: {closeness}"]
        for threads in arguments.threads:
            both = engines(case.path, case, threads)
            ours, theirs = _timing.time_calls(both, _timing.Method(arguments.rounds))
            ratio = _timing.median_ratio(theirs, ours)
            cells += [f"{statistics.median(ours) * 1e3:.0f}", f"{ratio:.2f}"]
        print_row(cells)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
