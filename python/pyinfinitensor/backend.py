"""Runtimes, tensors, and graphs that are built by hand."""

from typing import Any as _Any

from pyinfinitensor import _runtime
from pyinfinitensor._handler import ActType, GraphHandler
from pyinfinitensor._runtime import CpuRuntime, Runtime, cpu_runtime
from pyinfinitensor._tensor import Operator, OpType, OpTypeId, Tensor, tensor_dtype

__all__ = [
    "ActType",
    "CpuRuntime",
    "GraphHandler",
    "OpType",
    "OpTypeId",
    "Operator",
    "Runtime",
    "Tensor",
    "cpu_runtime",
    "tensor_dtype",
]


def __getattr__(name: str) -> _Any:
    # Programs find out whether they may use a GPU by asking whether these names exist.
    if name in ("cuda_runtime", "CudaRuntime"):
        _runtime.require_cuda()
        return getattr(_runtime, name)
    raise AttributeError(f"module 'pyinfinitensor.backend' has no attribute {name!r}")
