"""The parts of a benchmark's printed table."""

import platform
import re
from pathlib import Path


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = [re.search(rf"^{key}\s*: (.+)", text, re.M) for key in ("model name", "cpu family")]
    return ", family ".join(match[1] for match in fields if match) or platform.machine()


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
