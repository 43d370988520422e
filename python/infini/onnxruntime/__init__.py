"""ONNX Runtime's Python API on Infini: `import infini.onnxruntime as ort`."""

import sys as _sys

from infini.onnxruntime import _options, capi
from infini.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from infini.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from infini.onnxruntime._session import InferenceSession, ModelMetadata, NodeArg

#: The release whose API this follows.
__version__ = "1.32.0"

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "stand_in",
]


def stand_in() -> None:
    """Makes `import onnxruntime` give this module, for libraries that you cannot edit."""
    if _sys.modules.get("onnxruntime", _sys.modules[__name__]) is not _sys.modules[__name__]:
        raise capi.onnxruntime_pybind11_state.InputFail(
            "onnxruntime is imported already; call stand_in() before whatever imports it"
        )
    for name, module in list(_sys.modules.items()):
        if f"{name}.".startswith(f"{__name__}."):
            _sys.modules[name.removeprefix("infini.")] = module


def set_default_logger_severity(severity: int) -> None:
    """Does nothing, since Infini keeps no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Does nothing, since Infini keeps no log."""


def disable_telemetry_events() -> None:
    """Does nothing, since Infini sends none."""


def enable_telemetry_events() -> None:
    """Does nothing, since Infini sends none."""


def set_seed(seed: int) -> None:
    """Is refused. Only a node's own seed fixes its random numbers."""
    _options.refuse("set_seed")


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Does nothing, since Infini finds NVIDIA's libraries when it needs them."""
