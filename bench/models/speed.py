"""Times Infini against baseline engines, and prints the table of ratios."""

from __future__ import annotations

import argparse
import statistics
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from infini import _baseline, _timing
from infini._options import PRECISIONS

from bench.harness.chart import write_chart
from bench.harness.engines import ENGINES, Loaded, in_exact_onnxruntime, in_infini
from bench.harness.report import machine_and_version, print_header, print_row
from bench.models.export import EXPORTERS
from bench.models.workloads import QUANTISED_TOLERANCE, Workload, workloads

BASELINES = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "openvino-default": "OpenVINO's default",
    "ncnn": "ncnn",
}
# Random weights amplify rounding, so this only catches a result that is plainly wrong.
ROUNDED_TOLERANCE = 0.3


class Result(NamedTuple):
    #: Infini's, by round.
    seconds: list[float]
    #: Above 1 where the baseline is slower.
    ratio: float
    error: float


def engine(run: Loaded, workload: Workload) -> _baseline.Engine:
    return lambda: [output for inputs in workload.inputs for output in run(inputs)]


def compare(workload: Workload, threads: int, arguments: argparse.Namespace) -> list[Result]:
    """One result for each baseline."""
    if arguments.noise:
        own = engine(ENGINES["ONNX Runtime"](workload.path, threads), workload)
    else:
        own = engine(in_infini(workload.path, threads, arguments.precision), workload)

    def against(name: str) -> Result:
        baseline = engine(ENGINES[BASELINES[name]](workload.path, threads), workload)
        is_rounded = arguments.precision != "highest" or name == "openvino-default"
        tolerance = ROUNDED_TOLERANCE if is_rounded else workload.tolerance
        is_int8 = workload.tolerance == QUANTISED_TOLERANCE
        judge = engine(in_exact_onnxruntime(workload.path, 1), workload) if is_int8 else baseline
        error = _baseline.require_agreement(own(), judge(), tolerance)
        ours, theirs = _timing.time_calls([own, baseline], _timing.Method(arguments.rounds))
        return Result(ours, _timing.median_ratio(theirs, ours), error)

    return [against(name) for name in arguments.baselines]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["main"], help="a group, or single ones")
    parser.add_argument(
        "--baselines", nargs="+", choices=BASELINES, default=["onnxruntime", "openvino"]
    )
    parser.add_argument("--precision", choices=PRECISIONS, default="highest")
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
    versions = "; ".join(
        f"{BASELINES[name]} {version(name.removesuffix('-default'))}"
        for name in arguments.baselines
    )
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
