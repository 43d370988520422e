"""Prints a benchmark's Markdown tables, and the machine that they were measured on."""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

import infini


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    fields = [re.search(rf"^{key}\s*: (.+)", text, re.M) for key in ("model name", "cpu family")]
    return ", family ".join(match[1] for match in fields if match) or platform.machine()


def machine_and_version() -> str:
    return f"{cpu_name()}; Infini {infini.__version__} ({infini.cpu_instruction_set()})"


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(labels: Sequence[str], figures: Sequence[str], title: str = "") -> None:
    """The columns of labels come first. Those of figures are aligned to the right."""
    if title:
        print(f"\n## {title}\n")
    print_row([*labels, *figures])
    print_row(["---"] * len(labels) + ["--:"] * len(figures))
