"""What the benchmarks against PyTorch on a GPU share."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import infini
import torch
from infini import _timing

from bench.harness.report import print_row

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


def median_seconds(calls: Sequence[_timing.Call], calls_per_wait: int) -> list[float]:
    """The time of each call, with the wait for the GPU after so many of them."""
    method = _timing.Method(
        ROUNDS,
        warm_up_seconds=BLOCK_SECONDS,
        block_seconds=BLOCK_SECONDS,
        pause_seconds=0,
        calls_per_sample=calls_per_wait,
        synchronize=torch.cuda.synchronize if torch.cuda.is_initialized() else None,
    )
    return [statistics.median(times) for times in _timing.time_calls(calls, method)]


def replay_of(eager: Callable[[], Any]) -> Callable[[], Any] | None:
    """None for a module that PyTorch cannot capture."""
    if not torch.cuda.is_initialized():
        return None
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph):
            eager()
    except RuntimeError as error:
        torch.cuda.set_stream(torch.cuda.default_stream())  # The failure leaves its own current.
        print(f"PyTorch cannot capture it: {str(error).splitlines()[0]}")
        return None
    return graph.replay


def print_ratios(labels: list[str], seconds: Sequence[float], last: str) -> None:
    """For the times of Infini, of eager PyTorch, and perhaps of its replay."""
    ours, *theirs = seconds
    ratios = [f"{each / ours:.2f}" for each in theirs] + [""]
    print_row([*labels, f"{ours * 1e3:.3f}", *ratios[:2], last])
