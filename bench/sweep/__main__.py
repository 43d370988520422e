"""Times every ONNX operator that computes against ONNX Runtime, and prints the ratios."""

from __future__ import annotations

import argparse
import re
import statistics
from importlib.metadata import version
from pathlib import Path
from typing import Any

import infini
from infini import _baseline, _timing

from bench.harness.chart import write_dot_chart
from bench.harness.options import positive
from bench.harness.report import machine_and_version, print_header, print_row
from bench.sweep import elementwise, images, movement, reductions, sequences
from bench.sweep.case import Case

FAMILIES = {
    "Elementwise": elementwise.CASES,
    "Movement": movement.CASES,
    "Reductions and norms": reductions.CASES,
    "Images and detection": images.CASES,
    "Products and sequences": sequences.CASES,
}


def compare(case: Case, threads: int, rounds: int) -> tuple[float, float]:
    """Infini's seconds, and the ratio."""
    content: Any
    content, inputs = case.build()
    model = infini.load(content, threads=threads)
    session = _baseline.onnxruntime_session(content, threads)
    if case.tolerance is not None:
        outputs = list(model.run(inputs).values())
        _baseline.require_agreement(outputs, session.run(None, inputs), case.tolerance)
    pause = _timing.PAUSE_SECONDS / 2 if threads > 1 else 0
    method = _timing.Method(rounds, warm_up_seconds=0.01, block_seconds=0.015, pause_seconds=pause)
    calls = [lambda: model.run(inputs), lambda: session.run(None, inputs)]
    ours, theirs = _timing.time_calls(calls, method)
    return statistics.median(ours), _timing.median_ratio(theirs, ours)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--threads", type=positive, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--chart", type=Path, help="draw the ratios into this SVG file")
    return parser.parse_args()


def print_summary(ratios: dict[int, dict[str, dict[str, float]]]) -> None:
    figures = [f"{threads} thread(s), {kind}" for threads in ratios for kind in ("mean", "lowest")]
    print_header(["Family"], ["Cases", *figures], "Geometric means")
    columns = [
        families | {"All": {name: x for cases in families.values() for name, x in cases.items()}}
        for families in ratios.values()
    ]
    for family, cases in columns[0].items():
        cells = [family, str(len(cases))]
        for column in columns:
            values = column[family].values()
            cells += [f"{statistics.geometric_mean(values):.2f}", f"{min(values):.2f}"]
        print_row(cells)


def main() -> None:
    arguments = parse_arguments()
    print(f"{machine_and_version()}; ONNX Runtime {version('onnxruntime')}\n")
    columns = [name for n in arguments.threads for name in (f"{n} thread(s), us", "Ratio")]
    print_header(["Case"], columns)
    # By thread count, then family, then case.
    ratios: dict[int, dict[str, dict[str, float]]] = {threads: {} for threads in arguments.threads}
    for family, cases in FAMILIES.items():
        for case in cases:
            if not re.search(arguments.pattern, f"{family}: {case.name}"):
                continue
            cells = [case.name]
            for threads in arguments.threads:
                seconds, ratio = compare(case, threads, arguments.rounds)
                ratios[threads].setdefault(family, {})[case.name] = ratio
                cells += [f"{seconds * 1e6:.1f}", f"{ratio:.2f}"]
            print_row(cells)
    if not any(ratios.values()):
        raise SystemExit(f"no case matches {arguments.pattern!r}")
    print_summary(ratios)
    if arguments.chart:
        write_dot_chart(arguments.chart, ratios)


if __name__ == "__main__":
    main()
