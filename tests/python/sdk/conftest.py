import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """What `cmake --install` gives, moved to another place afterwards."""
    folder = tmp_path_factory.mktemp("install")
    command = ["cmake", "--install", ROOT / "build" / "release", "--prefix", folder / "staged"]
    subprocess.run(command, check=True, capture_output=True)
    return Path(shutil.move(folder / "staged", folder / "moved prefix"))


@pytest.fixture
def run():
    """Runs a command that must succeed, and gives its output."""

    def run(*command, **options):
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
