"""What the races against PyTorch on a GPU share."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import infini
import torch

ROUNDS = 7
BLOCK_SECONDS = 0.05


def set_up(device: str) -> None:
    """Gives PyTorch the precision that Infini has by default, and its best convolutions."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    name = torch.cuda.get_device_name(device) if device.startswith("cuda") else device
    print(f"{name}; Infini {infini.__version__}; PyTorch {torch.__version__}\n")


def agrees(name: str, ours: torch.Tensor, theirs: torch.Tensor, tolerance: float) -> bool:
    error = ((ours.float() - theirs.float()).norm() / theirs.float().norm()).item()
    if not error <= tolerance:
        print(f"FAILED: {name} differs by a relative L2 error of {error:.1e}")
    return error <= tolerance


def _time_block(call: Callable[[], Any], calls_per_wait: int) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    times: list[float] = []
    while sum(times) < BLOCK_SECONDS:
        start = time.perf_counter()
        for _ in range(calls_per_wait):
            call()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times) / calls_per_wait


def median_seconds(calls: Sequence[Callable[[], Any]], calls_per_wait: int) -> list[float]:
    """The time of each, from rounds in which they take turns. The first round warms them up."""
    rounds = [[_time_block(call, calls_per_wait) for call in calls] for _ in range(1 + ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
