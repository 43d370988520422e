"""Races Infini against other engines, and prints the table of ratios."""

from __future__ import annotations

import argparse
import statistics
from importlib.metadata import version
from pathlib import Path

import infini
from chart import write_chart
from export import EXPORTERS
from infini import _timing
from peers import ENGINES
from report import cpu_name, print_row
from workloads import Workload, workloads

PEERS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


def engine(name: str, workload: Workload, threads: int) -> _timing.Engine:
    run = ENGINES[name](workload.path, threads)
    return lambda: [output for inputs in workload.inputs for output in run(inputs)]


def races(workload: Workload, threads: int, arguments: argparse.Namespace) -> list[_timing.Race]:
    own = engine("ONNX Runtime" if arguments.noise else "Infini", workload, threads)
    return [
        _timing.race(
            own, engine(PEERS[peer], workload, threads), arguments.rounds, workload.tolerance
        )
        for peer in arguments.peers
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["main"], help="main, further, or single ones")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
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
    versions = "; ".join(f"{PEERS[peer]} {version(peer)}" for peer in arguments.peers)
    print(
        f"{cpu_name()}; Infini {infini.__version__} ({infini.cpu_instruction_set()}); "
        f"{versions}; {arguments.exporter} exporter\n"
    )
    header = ["Model"]
    for threads in arguments.threads:
        header += [f"{threads} thread(s), ms", *(f"vs {PEERS[peer]}" for peer in arguments.peers)]
    print_row([*header, "Error"])
    print_row(["---"] + ["--:"] * len(header))

    # By thread count, then model, then peer.
    ratios: dict[int, dict[str, list[float]]] = {threads: {} for threads in arguments.threads}
    for name, workload in cases.items():
        cells, errors = [name], []
        for threads in arguments.threads:
            results = races(workload, threads, arguments)
            ratios[threads][name] = [statistics.median(race.ratios) for race in results]
            cells.append(f"{statistics.median(t for race in results for t in race.own) * 1e3:.1f}")
            cells += [f"{ratio:.2f}" for ratio in ratios[threads][name]]
            errors.append(results[0].error)
        print_row([*cells, f"{max(errors):.0e}"])

    cells = ["Geometric mean"]
    for by_model in ratios.values():
        columns = zip(*by_model.values(), strict=True)
        cells += ["", *(f"{statistics.geometric_mean(column):.2f}" for column in columns)]
    print_row([*cells, ""])
    for threads, by_model in ratios.items():
        mean = statistics.geometric_mean(min(row) for row in by_model.values())
        print(f"\nAgainst the faster peer on each model, {threads} thread(s): {mean:.2f}", end="")
    print()
    if arguments.chart:
        write_chart(arguments.chart, ratios, [PEERS[peer] for peer in arguments.peers])


if __name__ == "__main__":
    main()
