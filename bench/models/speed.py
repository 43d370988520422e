"""Times Infini against baseline engines, and prints the table of ratios."""

from __future__ import annotations

import argparse
import statistics
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from infini import _baseline, _timing

from bench.harness.chart import write_chart
from bench.harness.engines import ENGINES
from bench.harness.report import machine_and_version, print_header, print_row
from bench.models.export import EXPORTERS
from bench.models.workloads import Workload, workloads

BASELINES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


class Result(NamedTuple):
    #: Infini's, by round.
    seconds: list[float]
    #: Above 1 where the baseline is slower.
    ratio: float
    error: float


def engine(name: str, workload: Workload, threads: int) -> _baseline.Engine:
    run = ENGINES[name](workload.path, threads)
    return lambda: [output for inputs in workload.inputs for output in run(inputs)]


def compare(workload: Workload, threads: int, arguments: argparse.Namespace) -> list[Result]:
    """One result for each baseline."""
    own = engine("ONNX Runtime" if arguments.noise else "Infini", workload, threads)

    def against(name: str) -> Result:
        baseline = engine(BASELINES[name], workload, threads)
        error = _baseline.require_agreement(own(), baseline(), workload.tolerance)
        ours, theirs = _timing.time_calls([own, baseline], _timing.Method(arguments.rounds))
        return Result(ours, _timing.median_ratio(theirs, ours), error)

    return [against(name) for name in arguments.baselines]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["main"], help="a group, or single ones")
    parser.add_argument("--baselines", nargs="+", choices=BASELINES, default=list(BASELINES))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--exporter", choices=EXPORTERS, default=EXPORTERS[0])
    parser.add_argument("--folder", type=Path, default=Path("build/models"))
    parser.add_argument("--noise", action="store_true", help="put ONNX Runtime in Infini's place")
    parser.add_argument("--chart", type=Path, help="draw the ratios into this SVG file")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    cases = workloads(arguments.models, arguments.exporter, arguments.folder)
    versions = "; ".join(f"{BASELINES[name]} {version(name)}" for name in arguments.baselines)
    print(f"{machine_and_version()}; {versions}; {arguments.exporter} exporter\n")
    names = [BASELINES[name] for name in arguments.baselines]
    figures = []
    for threads in arguments.threads:
        figures += [f"{threads} thread(s), ms", *(f"vs {name}" for name in names)]
    print_header(["Model"], [*figures, "Error"])

    # By thread count, then model, then baseline.
    ratios: dict[int, dict[str, list[float]]] = {threads: {} for threads in arguments.threads}
    for name, workload in cases.items():
        cells, errors = [name], []
        for threads in arguments.threads:
            results = compare(workload, threads, arguments)
            ratios[threads][name] = [result.ratio for result in results]
            seconds = statistics.median(t for result in results for t in result.seconds)
            cells.append(f"{seconds * 1e3:.{3 if seconds < 1e-3 else 1}f}")
            cells += [f"{ratio:.2f}" for ratio in ratios[threads][name]]
            errors.append(results[0].error)
        print_row([*cells, f"{max(errors):.0e}"])

    cells = ["Geometric mean"]
    for by_model in ratios.values():
        columns = zip(*by_model.values(), strict=True)
        cells += ["", *(f"{statistics.geometric_mean(column):.2f}" for column in columns)]
    print_row([*cells, ""])
    cells = ["Lowest"]
    for by_model in ratios.values():
        cells += ["", *(f"{min(column):.2f}" for column in zip(*by_model.values(), strict=True))]
    print_row([*cells, ""])
    print()
    for threads, by_model in ratios.items():
        mean = statistics.geometric_mean(min(row) for row in by_model.values())
        print(f"Against the faster baseline on each model, {threads} thread(s): {mean:.2f}")
    if arguments.chart:
        write_chart(arguments.chart, ratios, names)


if __name__ == "__main__":
    main()
