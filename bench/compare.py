"""Races Infini against ONNX Runtime on the benchmark set, and prints the table of ratios."""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path
from typing import Any

import infini
import numpy as np
import onnxruntime
from export import EXPORTERS, export
from infini import _timing
from models import BENCHMARK_SET
from numpy.typing import NDArray
from published import MINILM, minilm_inputs, minilm_path
from report import cpu_name, print_row

# Random weights leave a network less well conditioned than trained ones do.
TOLERANCE = 5e-4


def model_and_inputs(name: str, exporter: str, folder: Path) -> tuple[str, dict[str, NDArray[Any]]]:
    if name == MINILM:
        return minilm_path(), minilm_inputs(batch=1, length=128)
    return str(export(name, exporter, folder)), dict(np.load(folder / f"{name}.npz"))


def race(
    path: str, inputs: dict[str, NDArray[Any]], threads: int, arguments: argparse.Namespace
) -> _timing.Race:
    peer = _timing.onnxruntime_engine(path, inputs, threads)
    if arguments.noise:
        twin = _timing.onnxruntime_engine(path, inputs, threads)
        return _timing.race(twin, peer, arguments.rounds, TOLERANCE)
    model = infini.load(path, threads=threads)
    return _timing.race(lambda: list(model.run(inputs).values()), peer, arguments.rounds, TOLERANCE)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*BENCHMARK_SET, MINILM])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--exporter", choices=EXPORTERS, default=EXPORTERS[0])
    parser.add_argument("--folder", type=Path, default=Path("build/models"))
    parser.add_argument("--noise", action="store_true", help="race ONNX Runtime against itself")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    cases = {
        name: model_and_inputs(name, arguments.exporter, arguments.folder)
        for name in arguments.models
    }
    print(
        f"{cpu_name()}; Infini {infini.__version__} ({infini.cpu_instruction_set()}); "
        f"ONNX Runtime {onnxruntime.__version__}; {arguments.exporter} exporter\n"
    )
    own = "Its twin" if arguments.noise else "Infini"
    header = ["Model"]
    for threads in arguments.threads:
        header += [f"{own}, {threads} thread(s), ms", "ONNX Runtime, ms", "Ratio"]
    print_row([*header, "Error"])
    print_row(["---"] + ["--:"] * len(header))

    ratios: dict[int, list[float]] = {threads: [] for threads in arguments.threads}
    for name, (path, inputs) in cases.items():
        cells, errors = [name], []
        for threads in arguments.threads:
            result = race(path, inputs, threads, arguments)
            ratios[threads].append(statistics.median(result.ratios))
            cells += [f"{statistics.median(side) * 1e3:.2f}" for side in (result.own, result.peer)]
            cells.append(f"{ratios[threads][-1]:.2f}")
            errors.append(result.error)
        print_row([*cells, f"{max(errors):.0e}"])
    means = [f"{statistics.geometric_mean(values):.2f}" for values in ratios.values()]
    print_row(["Geometric mean", *(cell for mean in means for cell in ("", "", mean)), ""])


if __name__ == "__main__":
    main()
