"""Runs a test's body on several ranks, under the mpiexec of this environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
SIMULATED = TESTS.parents[1] / "build/release/sim"
MPIEXEC = Path(sys.executable).with_name("mpiexec")


def environment(**more):
    folders = os.pathsep.join(str(TESTS / name) for name in ("", "distributed", "generation"))
    return {**os.environ, "PYTHONPATH": folders, **more}


def simulated(sdk):
    """The variables under which that vendor's driver finds its simulated SDK."""
    return dict(
        line.split("=", 1) for line in (SIMULATED / sdk / "environment.txt").read_text().split()
    )


def launch(ranks, *command, **variables):
    words = [MPIEXEC, "-n", str(ranks), *map(str, command)]
    return subprocess.run(
        words,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
        stdin=subprocess.DEVNULL,
    )


def python_calling(function, *arguments):
    """The arguments are passed as their reprs."""
    module = function.__module__
    return [sys.executable, "-c", f"import {module}; {module}.{function.__name__}(*{arguments!r})"]


def assert_passes(ranks, function, *arguments, **variables):
    result = launch(ranks, *python_calling(function, *arguments), **variables)
    if result.returncode != 0:
        pytest.fail(result.stdout + result.stderr, pytrace=False)
