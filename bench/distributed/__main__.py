"""Compares models on several ranks of one thread with one process of two threads."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from infini import _timing

from bench.checkpoints.files import safetensors_folder
from bench.distributed.hosts import mpiexec_on_hosts
from bench.harness.options import positive
from bench.harness.report import machine_and_version, print_header, print_row
from bench.models import pretrained_cases
from bench.models.precision import bert_base

MPIEXEC = Path(sys.executable).with_name("mpiexec")
TOLERANCE = 1e-4


def t5_encoder() -> pretrained_cases.Case:
    load = pretrained_cases.loader("T5EncoderModel", "google-t5/t5-small")
    return pretrained_cases.exported(
        "t5_encoder", load, pretrained_cases.text(128), ["last_hidden_state"]
    )


def models(folder: Path) -> dict[str, tuple[list[str], list[int]]]:
    """The arguments of a rank, and the counts of ranks that the heads allow."""

    def encoder(name: str, case: pretrained_cases.Case) -> list[str]:
        np.savez(folder / f"{name}.npz", **case.inputs)
        return [case.path, str(folder / f"{name}.npz")]

    return {
        "BERT-base": (encoder("bert", bert_base()), [2, 3]),
        "T5-small's encoder": (encoder("t5", t5_encoder()), [2]),
        "SmolLM2-135M": ([str(safetensors_folder("135M"))], [3]),
    }


def launch(start: Sequence[object], ranks: int, model: list[str], folder: Path) -> dict[str, Any]:
    results, threads = folder / "results.npz", 2 if ranks == 1 else 1
    command = [
        *start,
        "-n",
        ranks,
        sys.executable,
        "-m",
        "bench.distributed.rank",
        results,
        threads,
        *model,
    ]
    subprocess.run([*map(str, command)], check=True, stdin=subprocess.DEVNULL, timeout=300)
    return dict(np.load(results))


def report(name: str, place: str, ranks: int, alone: list[Any], split: list[Any]) -> bool:
    error = float(np.abs(split[0]["output"] - alone[0]["output"]).max())
    speed = _timing.median_ratio(*([each["seconds"] for each in side] for side in (alone, split)))
    held, read = split[0]["megabytes"]
    milliseconds = statistics.median(each["seconds"] for each in split) * 1e3
    cells = [
        ranks,
        split[0]["exchanges"],
        f"{error:.0e}",
        f"{held:.0f}",
        f"{read:.0f}",
        f"{milliseconds:.1f}",
    ]
    print_row([name, place, *map(str, cells), f"{speed:.2f}"])
    return error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser("bench.distributed", description=__doc__)
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--no-hosts", action="store_true", help="leave out the network namespaces")
    arguments, is_right = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cases = models(folder)
        print(f"{machine_and_version()}; medians of {arguments.rounds} round(s)\n")
        figures = ["Ranks", "all_reduce", "Largest error", "Held, MB", "Read, MB", "ms", "Speed"]
        print_header(["Model", "Hosts"], figures)
        for name, (model, counts) in cases.items():
            turns = [partial(launch, [MPIEXEC], ranks, model, folder) for ranks in (1, *counts)]
            alone, *splits = _timing.interleave(turns, arguments.rounds)
            for ranks, split in zip((1, *counts), (alone, *splits), strict=True):
                is_right &= report(name, "One", ranks, alone, split)
            for ranks in [] if arguments.no_hosts else counts:
                with mpiexec_on_hosts(MPIEXEC, ranks) as start:
                    is_right &= report(
                        name, "One each", ranks, alone[:1], [launch(start, ranks, model, folder)]
                    )
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
