"""Times Infini against ONNX Runtime on the same files."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from bench.generation.checkpoints import Checkpoint
from bench.generation.comparison import Schedule, measurements_of
from bench.generation.engines import baseline_engines, own_engines
from bench.generation.tasks import Task


def compare(checkpoints: Sequence[Checkpoint], task: Task, schedule: Schedule) -> None:
    schedule.print_header(f"Against ONNX Runtime: {task}")
    for checkpoint in checkpoints:
        ours, baselines = own_engines(checkpoint), baseline_engines(checkpoint)
        results = schedule.measure(measurements_of(ours + baselines, checkpoint, task))
        for baseline, own in itertools.product(baselines, ours):
            schedule.print_pair(checkpoint.name, own.name, baseline.name, results)
