"""The parts of a benchmark's printed table, and the facts about the machine that go in it."""

import platform
import re
from pathlib import Path


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = [re.search(rf"^{key}\s*: (.+)", text, re.M) for key in ("model name", "cpu family")]
    return ", family ".join(match[1] for match in fields if match) or platform.machine()


def resident_megabytes(field: str) -> float:
    """Of this process: "VmRSS" is the present figure, and "VmHWM" the peak."""
    match = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(match[1]) / 1024 if match else float("nan")


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
