"""What `make run` says on a system where it cannot install what is missing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "scripts/system-packages.sh"


@pytest.mark.parametrize(
    ("system", "advice"),
    [
        ("Darwin", ["xcode-select --install", "brew install cmake", "brew install python"]),
        ("Linux", ["g++ cmake ninja-build python3", "dnf install"]),
    ],
)
def test_a_bare_system_is_told_what_to_install(tmp_path, system, advice):
    for tool in ("cat", "uniq"):
        os.symlink(shutil.which(tool), tmp_path / tool)
    # As on a new Mac, there is a c++ and a python3, but they only fail.
    for name, line in {"uname": f"echo {system}", "c++": "exit 1", "python3": "exit 1"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    result = subprocess.run(
        [shutil.which("bash"), SCRIPT, "build"],
        env={"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert [text for text in advice if result.stderr.count(text) != 1] == []
