"""Prints what each precision costs pretrained models in accuracy, and gains them in speed."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import infini
from infini import _baseline, _timing

from bench.harness.report import machine_and_version, print_header, print_row
from bench.models import pretrained_cases
from bench.models.pretrained_cases import Case
from bench.models.published import minilm_inputs, minilm_path
from bench.models.workloads import exported

#: For "high". The command fails above it.
TOLERANCE = 2e-3
LEVELS = ("high", "medium")


def minilm() -> Case:
    return Case(minilm_path(), dict(minilm_inputs(1, 128)))


def bert_base() -> Case:
    load = pretrained_cases.loader("AutoModel", "google-bert/bert-base-uncased")
    inputs = pretrained_cases.text(128)
    return pretrained_cases.exported("bert_base", load, inputs, ["last_hidden_state"])


def resnet50() -> Case:
    workload = exported("resnet50_a1_in1k", "torchscript", Path("build/models"))
    return Case(workload.path, dict(workload.inputs[0]))


CASES: dict[str, Callable[[], Case]] = {
    case.__name__: case
    for case in (
        minilm,
        bert_base,
        pretrained_cases.vit_base,
        pretrained_cases.whisper_encoder,
        pretrained_cases.gpt2,
        resnet50,
    )
}


def engine(case: Case, threads: int, precision: str) -> _baseline.Engine:
    model = infini.load(case.path, threads=threads, precision=precision)
    return lambda: list(model.run(case.inputs).values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES), metavar="|".join(CASES))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    cases = {name: CASES[name]() for name in arguments.models}

    print(f"{machine_and_version()}; against ONNX Runtime's float32\n")
    print_header(["Model"], [f"{level}: {what}" for level in LEVELS for what in ("error", "speed")])
    failures = 0
    for name, case in cases.items():
        baseline = _baseline.onnxruntime_engine(case.path, case.inputs, arguments.threads)
        cells = [name]
        for level in LEVELS:
            own = engine(case, arguments.threads, level)
            error = _baseline.largest_error(own(), baseline())
            failures += level == "high" and not error < TOLERANCE
            ours, theirs = _timing.time_calls([own, baseline], _timing.Method(arguments.rounds))
            cells += [f"{error:.1e}", f"{_timing.median_ratio(theirs, ours):.2f}"]
        print_row(cells)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
