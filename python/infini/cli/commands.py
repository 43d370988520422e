"""What `infini run`, `inspect` and `bench` do."""

from __future__ import annotations

import argparse
import reprlib
import statistics
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import infini
from infini import _baseline, _timing
from infini._files import stamps_of
from infini._tensors import name_of
from infini.cli import array_files, inputs
from infini.cli.output_files import OutputFile
from infini.cli.terminal import complain, escaped, show

_SHOWN_ELEMENTS = 6


def load(arguments: argparse.Namespace) -> infini.Model:
    with warnings.catch_warnings(record=True) as caught:
        model = infini.load(
            arguments.model,
            arguments.device,
            arguments.threads,
            optimize=not arguments.no_optimize,
            fallback=not arguments.no_fallback,
            precision=arguments.precision,
            tf32=arguments.tf32,
            capture_graphs=not arguments.no_graphs,
            prefer=arguments.prefer,
        )
    for warning in caught:
        complain(f"warning: {warning.message}")
    return model


def require_rereadable_model(arguments: argparse.Namespace) -> None:
    if Path(arguments.model).is_fifo():
        raise infini.InputError(
            f'the baseline reads "{arguments.model}" too, so it cannot be a pipe'
        )


def _type_text(array: NDArray[Any]) -> str:
    return f"{name_of(array.dtype)}{list(array.shape)}"


def show_inputs(given: inputs.Inputs) -> None:
    for name, array in given.arrays.items():
        show(f"input   {name}: {_type_text(array)} ({given.sources[name]})")


def build_inputs(model: infini.Model, arguments: argparse.Namespace) -> inputs.Inputs:
    given = inputs.build(model, arguments)
    show_inputs(given)
    return given


def _summary(array: NDArray[Any]) -> str:
    if array.dtype.kind == "O":
        shown = " ".join(map(reprlib.repr, array.flat[:_SHOWN_ELEMENTS]))
        return shown + " ..." * (array.size > _SHOWN_ELEMENTS)
    if array.size <= _SHOWN_ELEMENTS:
        return " ".join(str(value) for value in array.flat)
    with np.errstate(all="ignore"):
        numbers = array.astype(np.float64)
        return f"min {numbers.min():.6g}, mean {numbers.mean():.6g}, max {numbers.max():.6g}"


def setting(model: infini.Model, device: str) -> str:
    return f"{device}, {model.threads} thread(s), {infini.cpu_instruction_set()}"


def output_file(path: str, suffix: str, model: infini.Model, given: inputs.Inputs) -> OutputFile:
    model_files = [stamp.path for stamp in stamps_of(model._core)]
    return OutputFile(path, suffix, [*model_files, *given.sources.values()])


def _explain(model: infini.Model, arrays: _baseline.Arrays | None = None) -> None:
    table = model.explain(arrays)
    for name in {node for step in model.steps() for node in step.nodes if "\n" in node}:
        table = table.replace(name, escaped(name))
    for line in table.split("\n"):
        show(line)


def _run_once(
    model: infini.Model, given: inputs.Inputs, arguments: argparse.Namespace
) -> dict[str, NDArray[Any]]:
    show_inputs(given)
    seconds, results = _timing.timed(lambda: model._run(given.arrays, None))
    for name, value in results.items():
        if not isinstance(value, np.ndarray):
            show(f"output  {name}: {'no value' if value is None else f'sequence of {len(value)}'}")
    outputs = array_files.named_for_saving(results)
    for name, array in outputs.items():
        show(f"output  {name}: {_type_text(array)}  {_summary(array)}")
    show(f"first run: {seconds * 1e3:.1f} ms ({setting(model, arguments.device)})")
    if arguments.explain:
        _explain(model, given.arrays)
    return outputs


def run(arguments: argparse.Namespace) -> None:
    model = load(arguments)
    given = inputs.build(model, arguments)
    if arguments.output is None:
        _run_once(model, given, arguments)
        show("pass --output FILE.npz to save the outputs")
        return
    target = output_file(arguments.output, ".npz", model, given)
    if target.is_terminal():
        raise infini.InputError(f'the output "{target.path}" is a terminal; use a file or a pipe')
    with target.holding_the_report():
        outputs = _run_once(model, given, arguments)
        target.save(lambda file: array_files.write(file, outputs))
        show(f"saved {target.path}")


def inspect(arguments: argparse.Namespace) -> None:
    model = load(arguments)
    for kind, specs in [
        ("input", model.inputs),
        ("optional input", model.optional_inputs),
        ("output", model.outputs),
    ]:
        for spec in specs:
            show(f"{kind:7} {spec.name}: {spec.type_text()}")
    print()
    if arguments.steps:
        _explain(model)
        return
    counts = Counter((step.op, step.kernel) for step in model.steps() if step.kernel != "shape")
    show(f"{'steps':>5}  {'operator':16} kernel")
    for (op, kernel), count in counts.most_common():
        show(f"{count:5}  {op:16} {kernel}")
    show("pass --steps to list each step with the nodes that it covers")


def _print_times(engine: str, seconds: list[float]) -> None:
    low, middle, high = min(seconds), statistics.median(seconds), max(seconds)
    show(f"{engine:12} {middle * 1e3:9.3f} ms  (rounds from {low * 1e3:.3f} to {high * 1e3:.3f})")


def bench(arguments: argparse.Namespace) -> None:
    if arguments.vs is not None:
        require_rereadable_model(arguments)
    model = load(arguments)
    arrays = build_inputs(model, arguments).arrays

    def own() -> list[NDArray[Any]]:
        return _baseline.flattened(model.run(arrays).values())

    own()  # Bad inputs get our message, not the baseline's.
    show(f"{setting(model, arguments.device)}; median of {arguments.rounds} round(s)")
    method = _timing.Method(arguments.rounds)
    if arguments.vs is None:
        _print_times("infini", _timing.time_calls([own], method)[0])
        return
    baseline = _baseline.onnxruntime_engine(arguments.model, arrays, model.threads)
    tolerance = arguments.tolerance
    if tolerance is None:
        tolerance = _baseline.TOLERANCES[arguments.precision]
    error = _baseline.require_agreement(own(), baseline(), tolerance)
    ours, theirs = _timing.time_calls([own, baseline], method)
    _print_times("infini", ours)
    _print_times(arguments.vs, theirs)
    show(
        f"infini runs at {_timing.median_ratio(theirs, ours):.2f}x the speed of {arguments.vs}; "
        f"the outputs agree to a relative L2 error of {error:.1e}"
    )
