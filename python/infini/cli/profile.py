"""`infini profile`: where the time of a run goes."""

from __future__ import annotations

import argparse
import json
import statistics
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import infini
from infini.cli import commands, inputs, loading
from infini.cli.terminal import show


def _is_on_reference(step: infini.Step) -> bool:
    return step.kernel == "reference"


@dataclass
class Row:
    """Steps that are counted together."""

    first: infini.Step
    count: int = 0
    milliseconds: float = 0
    operations: float = 0

    def cells(self, total_milliseconds: float) -> str:
        share = 100 * self.milliseconds / total_milliseconds if total_milliseconds else 0
        has_rate = self.operations > 0 and self.milliseconds > 0
        rate = f"{self.operations / self.milliseconds / 1e6:.1f}" if has_rate else "-"
        kernel = self.first.kernel + (" *" if _is_on_reference(self.first) else "")
        return (
            f"{self.milliseconds:10.3f} {share:5.1f} {rate:>8} {self.count:6}  "
            f"{self.first.op:18} {kernel:23}"
        )


_HEADER = f"{'ms':>10} {'%':>5} {'GFLOP/s':>8} {'calls':>6}  {'operator':18} {'kernel':23}"


def _grouped(steps: list[infini.Step], key: Callable[[infini.Step], Hashable]) -> list[Row]:
    rows: dict[Hashable, Row] = {}
    for step in steps:
        row = rows.setdefault(key(step), Row(step))
        row.count += 1
        row.milliseconds += step.milliseconds
        row.operations += step.operations
    return list(rows.values())


def _slowest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row.milliseconds)


def _end(steps: list[infini.Step]) -> float:
    return steps[-1].start_milliseconds + steps[-1].milliseconds if steps else 0


def _identity(step: infini.Step) -> Hashable:
    """The bands of a tiled node count as one step. A copy has no nodes to be known by."""
    return step.op, step.kernel, step.nodes or step.result


def with_median_times(steps: list[infini.Step], runs: list[list[infini.Step]]) -> list[infini.Step]:
    """Each step's time is its median over the runs that took the same path through the model."""
    path = list(map(_identity, steps))
    alike = [run for run in runs if list(map(_identity, run)) == path]
    return [
        replace(step, milliseconds=statistics.median(run[index].milliseconds for run in alike))
        for index, step in enumerate(steps)
    ]


def _trace(steps: list[infini.Step]) -> bytes:
    """In Chrome's trace event format, whose times are microseconds."""
    events = [
        {
            "name": step.op,
            "cat": step.kernel,
            "ph": "X",
            "ts": step.start_milliseconds * 1e3,
            "dur": step.milliseconds * 1e3,
            "pid": 1,
            "tid": 1,
            "args": {
                "nodes": " + ".join(step.nodes),
                "kernel": step.kernel,
                "device": step.device,
                "result": step.result,
                "operations": step.operations,
            },
        }
        for step in steps
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()


def _measure(
    model: infini.Model, given: inputs.Inputs, arguments: argparse.Namespace
) -> list[infini.Step]:
    """Prints the tables, and returns the steps of the median run."""
    commands.show_inputs(given)
    with given.naming_defaults():
        model.run(given.arrays)
    runs = [model.steps(given.arrays) for _ in range(arguments.runs)]
    median_run = runs[[_end(run) for run in runs].index(statistics.median_low(map(_end, runs)))]
    steps = with_median_times(median_run, runs)
    total = sum(step.milliseconds for step in steps)

    rows = _grouped(steps, _identity)
    print()
    show(f"{_HEADER} {'result':28} nodes")
    for row in rows if arguments.top is None else _slowest_first(rows)[: arguments.top]:
        show(f"{row.cells(total)} {row.first.result:28} {' + '.join(row.first.nodes)}".rstrip())
    print()
    show(_HEADER.rstrip())
    for row in _slowest_first(_grouped(steps, lambda step: (step.op, step.kernel))):
        show(row.cells(total).rstrip())
    print()
    if untuned := [step for step in steps if _is_on_reference(step)]:
        milliseconds = sum(step.milliseconds for step in untuned)
        show(f"* {len(untuned)} step(s) have no tuned kernel, and take {milliseconds:.3f} ms")
    show(
        f"{total:.3f} ms in steps, of {_end(median_run):.3f} ms in the median of {len(runs)} "
        f"run(s) ({commands.setting(model, arguments.device)})"
    )
    return median_run


def profile(arguments: argparse.Namespace) -> None:
    model = loading.load(arguments)
    given = inputs.build(model, arguments)
    if arguments.trace is None:
        _measure(model, given, arguments)
        show("pass --trace FILE.json to save a trace for Perfetto")
        return
    target = commands.output_file(arguments.trace, ".json", model, given)
    with target.holding_the_report():
        trace = _trace(_measure(model, given, arguments))
        target.save(lambda file: file.write(trace))
        show(f"saved {target.path}; open it in Perfetto")
