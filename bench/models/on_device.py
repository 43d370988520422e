"""Runs exported models on a device with no fallback, and compares with the CPU's results.

It does not import PyTorch, whose libcudart would take the place of a simulated one.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import infini
import numpy as np
from infini import _baseline

TOLERANCE = 1e-4
#: Each of its choices waits for the one before.
HOST_WORK = "non_max_suppression"


def check(path: Path, device: str, runs: int) -> bool:
    inputs = dict(np.load(path.with_name(path.name.partition(".")[0] + ".npz")))
    baseline = infini.load(path)
    has_host_work = any(step.op == HOST_WORK for step in baseline.steps())
    model = infini.load(path, device, fallback=has_host_work)
    steps = model.steps(inputs)
    on_cpu = [
        s
        for s in steps
        if s.device != model.device
        and s.kernel not in ("transfer", "control")
        and s.op != HOST_WORK
    ]
    error = 0.0
    for _ in range(runs):
        inputs = {name: np.roll(x, 1) if x.size > 4 else x for name, x in inputs.items()}
        outputs, expected = model.run(inputs).items(), baseline.run(inputs)
        error = max(error, *(_baseline.relative_error(x, expected[name]) for name, x in outputs))
    is_good = error <= TOLERANCE and not on_cpu
    print(
        f"{path.stem:35} {len(steps):4} steps, {len(on_cpu)} on the CPU, error {error:.1e}",
        "ok" if is_good else "FAILED",
        flush=True,
    )
    return is_good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files from export.py")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=int, default=3, help="the second one captures graphs")
    arguments = parser.parse_args()
    results = [check(path, arguments.device, arguments.runs) for path in arguments.models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
