"""Races Infini against ONNX Runtime on the same files."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from generation.checkpoints import Checkpoint
from generation.engines import own_engines, peer_engines
from generation.races import Results, Schedule, contestants_of
from generation.tasks import Task


def race(checkpoints: Sequence[Checkpoint], task: Task, schedule: Schedule) -> dict[str, Results]:
    """Prints a table, and returns its timings by the checkpoint's name."""
    schedule.print_header(f"Against ONNX Runtime: {task}")
    results = {}
    for checkpoint in checkpoints:
        ours, peers = own_engines(checkpoint), peer_engines(checkpoint)
        results[checkpoint.name] = schedule.race(contestants_of(ours + peers, checkpoint, task))
        for peer, own in itertools.product(peers, ours):
            schedule.print_pair(checkpoint.name, own.name, peer.name, results[checkpoint.name])
    return results
