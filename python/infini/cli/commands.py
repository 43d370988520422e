"""What `infini run`, `inspect` and `bench` do."""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import time
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import infini
from infini import _timing
from infini.cli import array_files, inputs

_SHOWN_ELEMENTS = 6


def load(arguments: argparse.Namespace) -> infini.Model:
    with warnings.catch_warnings(record=True) as caught:
        model = infini.load(
            arguments.model,
            arguments.device,
            arguments.threads,
            optimize=not arguments.no_optimize,
            fallback=not arguments.no_fallback,
            tf32=arguments.tf32,
            capture_graphs=not arguments.no_graphs,
            prefer=arguments.prefer,
        )
    for warning in caught:
        print(f"infini: warning: {warning.message}", file=sys.stderr)
    return model


def _type_text(array: NDArray[Any]) -> str:
    return f"{array.dtype}{list(array.shape)}"


def build_inputs(model: infini.Model, arguments: argparse.Namespace) -> inputs.Inputs:
    given = inputs.build(model, arguments)
    for name, array in given.arrays.items():
        print(f"input   {name}: {_type_text(array)} ({given.sources[name]})")
    return given


def _summary(array: NDArray[Any]) -> str:
    if array.size <= _SHOWN_ELEMENTS:
        return " ".join(str(value) for value in array.flat)
    with np.errstate(all="ignore"):
        numbers = array.astype(np.float64)
        return f"min {numbers.min():.6g}, mean {numbers.mean():.6g}, max {numbers.max():.6g}"


def setting(model: infini.Model, device: str) -> str:
    return f"{device}, {model.threads} thread(s), {infini.cpu_instruction_set()}"


def check_output_path(
    path: Path, suffix: str, arguments: argparse.Namespace, given: inputs.Inputs
) -> None:
    sources = [arguments.model, *given.sources.values()]
    if path.suffix != suffix:
        raise infini.Error(f'the output "{path}" must end in {suffix}')
    if not path.parent.is_dir():
        raise infini.Error(f'cannot write "{path}": its folder does not exist')
    if path.exists() and any(os.path.isfile(file) and path.samefile(file) for file in sources):
        raise infini.Error(f'the output "{path}" is also an input; choose another name')


def run(arguments: argparse.Namespace) -> None:
    model = load(arguments)
    given = build_inputs(model, arguments)
    if arguments.output is not None:
        check_output_path(Path(arguments.output), ".npz", arguments, given)

    start = time.perf_counter()
    results = model.run(given.arrays)
    milliseconds = (time.perf_counter() - start) * 1e3
    for name, value in results.items():
        if not isinstance(value, np.ndarray):
            print(f"output  {name}: {'no value' if value is None else f'sequence of {len(value)}'}")
    outputs = _timing.flattened(results)
    for name, array in outputs.items():
        print(f"output  {name}: {_type_text(array)}  {_summary(array)}")
    print(f"first run: {milliseconds:.1f} ms ({setting(model, arguments.device)})")
    if arguments.explain:
        print(model.explain(given.arrays))
    if arguments.output is None:
        print("pass --output FILE.npz to save the outputs")
    else:
        array_files.write(Path(arguments.output), outputs)
        print(f"saved {arguments.output}")


def inspect(arguments: argparse.Namespace) -> None:
    model = load(arguments)
    for kind, specs in [
        ("input", model.inputs),
        ("optional input", model.optional_inputs),
        ("output", model.outputs),
    ]:
        for spec in specs:
            print(f"{kind:7} {spec.name}: {spec.type_text()}")
    print()
    if arguments.steps:
        print(model.explain())
        return
    counts = Counter((step.op, step.kernel) for step in model.steps() if step.kernel != "shape")
    print(f"{'steps':>5}  {'operator':16} kernel")
    for (op, kernel), count in counts.most_common():
        print(f"{count:5}  {op:16} {kernel}")
    print("pass --steps to list each step with the nodes that it covers")


def _print_times(engine: str, seconds: list[float]) -> None:
    low, middle, high = min(seconds), statistics.median(seconds), max(seconds)
    print(f"{engine:12} {middle * 1e3:9.3f} ms  (rounds from {low * 1e3:.3f} to {high * 1e3:.3f})")


def bench(arguments: argparse.Namespace) -> None:
    model = load(arguments)
    arrays = build_inputs(model, arguments).arrays

    def own() -> list[NDArray[Any]]:
        return list(_timing.flattened(model.run(arrays)).values())

    own()  # Bad inputs get our message, not the peer's.
    print(f"{setting(model, arguments.device)}; median of {arguments.rounds} round(s)")
    if arguments.vs is None:
        _print_times("infini", _timing.time_alone(own, arguments.rounds))
        return
    peer = _timing.onnxruntime_engine(arguments.model, arrays, model.threads)
    race = _timing.race(own, peer, arguments.rounds, arguments.tolerance)
    _print_times("infini", race.own)
    _print_times(arguments.vs, race.peer)
    print(
        f"infini runs at {statistics.median(race.ratios):.2f}x the speed of {arguments.vs}; "
        f"the outputs agree to a relative L2 error of {race.error:.1e}"
    )
