"""Races Infini against ONNX Runtime on the same files."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from generation.checkpoints import Checkpoint
from generation.engines import own_engines, peer_engines
from generation.races import Schedule, contestants_of
from generation.tasks import Task


def race(checkpoints: Sequence[Checkpoint], task: Task, schedule: Schedule) -> None:
    schedule.print_header(f"Against ONNX Runtime: {task}")
    for checkpoint in checkpoints:
        ours, peers = own_engines(checkpoint), peer_engines(checkpoint)
        results = schedule.race(contestants_of(ours + peers, checkpoint, task))
        for peer, own in itertools.product(peers, ours):
            schedule.print_pair(checkpoint.name, own.name, peer.name, results)
