"""Runs programs from PyPI unchanged, on ONNX Runtime and with our module in its place."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile

import numpy as np
from infini import _baseline

from bench.harness.report import print_header, print_row
from bench.models.programs import PROGRAMS

TOLERANCE = 1e-3
OURS, THEIRS = "infini.onnxruntime", "onnxruntime"


def run_here(program: str, engine: str, path: str) -> None:
    if engine == OURS:
        import infini.onnxruntime  # noqa: PLC0415

        infini.onnxruntime.stand_in()
    result = PROGRAMS[program]()
    if sys.modules["onnxruntime"].__name__ != engine:
        raise SystemExit(f"{program} did not run on {engine}")
    np.savez(path, numbers=np.array(result.numbers, float), texts=np.array(result.texts, str))


def run_apart(program: str, engine: str) -> dict[str, np.ndarray]:
    """What the program prints is shown only if it fails."""
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        command = [sys.executable, "-m", __spec__.name, "--here", program, engine, file.name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{done.stdout}{done.stderr}\n{program} failed on {engine}")
        return dict(np.load(file.name))


def agrees(program: str) -> bool:
    ours, theirs = (run_apart(program, engine) for engine in (OURS, THEIRS))
    error = _baseline.relative_error(ours["numbers"], theirs["numbers"])
    texts, expected = ours["texts"].tolist(), theirs["texts"].tolist()
    verdict = f"{len(texts)} equal" if texts == expected else f"{texts}, not {expected}"
    print_row([program, verdict, str(ours["numbers"].size), f"{error:.0e}"])
    return texts == expected and error <= TOLERANCE and ours["numbers"].size > 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--here", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        run_here(*arguments.here)
        return 0
    print_header(["Program", "Texts"], ["Numbers", "Relative L2 error"])
    differing = [program for program in arguments.programs if not agrees(program)]
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
