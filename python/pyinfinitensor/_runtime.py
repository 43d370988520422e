"""The one class of runtime, which names a device."""

from __future__ import annotations

import weakref
from typing import Any

import infini
from infini import _core


class NoGpuError(infini.DeviceError, AttributeError):
    """It is an AttributeError too, for `hasattr`."""


class Runtime:
    """Where graphs run. `Runtime("ascend:1")` serves any of `infini.devices()`."""

    def __init__(self, device: str = "cpu") -> None:
        self.device = infini.DeviceArray.empty([0], "uint8", device).device
        self._models: weakref.WeakSet[infini.Model] = weakref.WeakSet()

    def cuda_graph_cache_size(self) -> int:
        """The captured graphs that its models hold."""
        return sum(model._core.graph_counts()[1] for model in self._models)

    def cuda_graph_capture_count(self) -> int:
        """How many graphs its models have captured."""
        return sum(model._core.graph_counts()[0] for model in self._models)

    def clear_cuda_graph_cache(self) -> None:
        """Frees them, with the models' working memory."""
        for model in list(self._models):
            model.release_working_memory()

    def init_comm(self, name: str, world_size: int, rank: int) -> None:
        """Joins the ranks that mpiexec has started, which must be these. The name is not needed."""
        group = infini.distributed.init()
        if (group.size, group.rank) != (world_size, rank):
            raise infini.InputError(
                f"this process is rank {group.rank} of {group.size}, and not {rank} of "
                f"{world_size}; start the ranks with mpiexec -n {world_size}, and pass "
                "infini.distributed.init().rank"
            )

    def __repr__(self) -> str:
        return f"<Runtime on {self.device}>"


def cpu_runtime() -> Runtime:
    """Returns a runtime for the CPU."""
    return Runtime("cpu")


def cuda_runtime(device: int = 0, cuda_graph_cache_capacity: int = 16) -> Runtime:
    """Returns a runtime for a GPU. Each model keeps 16 sets of graphs, whatever the capacity."""
    if cuda_graph_cache_capacity < 1:
        raise infini.InputError(
            f"cuda_graph_cache_capacity must be positive, but is {cuda_graph_cache_capacity}"
        )
    return Runtime(f"cuda:{device}")


def require_cuda() -> None:
    _, count, reason, *_ = _core.device_status("cuda")
    if count == 0:
        raise NoGpuError(f"there is no CUDA runtime: {reason}")


class _KindOfRuntime(type):
    """Makes a class stand for the runtimes of one kind of device."""

    kind: str

    def __call__(cls, *arguments: Any, **named: Any) -> Runtime:
        return cpu_runtime() if cls.kind == "cpu" else cuda_runtime(*arguments, **named)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Runtime) and value.device.startswith(f"{cls.kind}:")


class CpuRuntime(metaclass=_KindOfRuntime):
    """Another way to write `cpu_runtime`."""

    kind = "cpu"


class CudaRuntime(metaclass=_KindOfRuntime):
    """Another way to write `cuda_runtime`."""

    kind = "nvidia"
