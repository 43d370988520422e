"""What `infini run`, `inspect` and `bench` do."""

from __future__ import annotations

import argparse
import math
import reprlib
import statistics
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

import infini
from infini import _baseline, _timing
from infini._files import stamps_of
from infini._tensors import name_of
from infini.cli import array_files, inputs, tolerance
from infini.cli.loading import load, source_of
from infini.cli.output_files import OutputFile
from infini.cli.terminal import escaped, show

_SHOWN_ELEMENTS = 6


def _type_text(array: NDArray[Any]) -> str:
    return f"{name_of(array.dtype)}{list(array.shape)}"


def show_inputs(given: inputs.Inputs) -> None:
    for name, array in given.arrays.items():
        show(f"input   {name}: {_type_text(array)} ({given.sources[name]})")
    if given.defaulted_axes:
        show(f"note    {given.defaults_text()}")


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
    with given.naming_defaults():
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


def _print_times(engine: str, shown: float, seconds: list[float]) -> None:
    def text(time: float) -> str:
        """In milliseconds, with at least four digits."""
        return f"{time * 1e3:.{max(0, 3 - math.floor(math.log10(time * 1e3)))}f}"

    spread = f"rounds from {text(min(seconds))} to {text(max(seconds))}"
    show(f"{engine:12} {text(shown):>9} ms  ({spread})")


def bench(arguments: argparse.Namespace) -> None:
    model = load(arguments)
    given = build_inputs(model, arguments)
    arrays = given.arrays

    def own() -> list[NDArray[Any]]:
        return _baseline.flattened(model.run(arrays).values())

    with given.naming_defaults():
        own()  # Bad inputs get our message, not the baseline's.
    show(f"{setting(model, arguments.device)}; the median of {arguments.rounds} round(s)")
    method = _timing.Method(arguments.rounds)
    if arguments.vs is None:
        (times,) = _timing.time_calls([own], method)
        _print_times("infini", statistics.median(times), times)
        return
    baseline = _baseline.onnxruntime_engine(source_of(arguments), arrays, model.threads)
    allowed = tolerance.choose(arguments, model, tolerance.computed_types(model, arrays))
    error = _baseline.largest_error(own(), baseline())
    if not error <= allowed:
        raise infini.DeviceError(
            f"the outputs differ by a relative L2 error of {error:.1e}, above the tolerance of "
            f"{allowed:.0e}, so the speeds are not compared; `infini verify --vs {arguments.vs}` "
            "shows where, and --tolerance allows more"
        )
    ours, theirs = _timing.time_calls([own, baseline], method)
    # The times are those of the round with the median ratio, so that they agree with it.
    rounds = sorted(zip(ours, theirs, strict=True), key=lambda pair: pair[1] / pair[0])
    own_time, their_time = rounds[(len(rounds) - 1) // 2]
    _print_times("infini", own_time, ours)
    _print_times(arguments.vs, their_time, theirs)
    show(
        f"infini runs at {their_time / own_time:.2f}x the speed of {arguments.vs}; "
        f"the outputs agree to a relative L2 error of {error:.1e}"
    )
