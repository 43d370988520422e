"""ONNX Runtime's Python API on Infini: `import infini.onnxruntime as ort`."""

import os as _os
import sys as _sys

import infini as _infini
from infini.onnxruntime import _errors, _installed, _options, capi
from infini.onnxruntime._io_binding import IOBinding
from infini.onnxruntime._metadata import ModelMetadata, NodeArg
from infini.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from infini.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from infini.onnxruntime._session import InferenceSession
from infini.onnxruntime._values import OrtDevice, OrtValue

#: The release whose API this follows.
__version__ = "1.32.0"

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtDevice",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "stand_in",
]


def stand_in() -> None:
    """Makes `import onnxruntime` give this module, for libraries that you cannot edit.

    If the real package is installed, its tools are still found, such as onnxruntime.quantization.
    """
    if _sys.modules.get("onnxruntime") is _sys.modules[__name__]:
        return
    if "onnxruntime" in _sys.modules:
        raise _errors.InputFail(
            "onnxruntime is imported already; call stand_in() before whatever imports it"
        )
    for folder in _installed.folders():
        __path__.append(folder)
        capi.__path__.append(_os.path.join(folder, "capi"))
    for name, module in list(_sys.modules.items()):
        if f"{name}.".startswith(f"{__name__}."):
            _sys.modules[name.removeprefix("infini.")] = module


def provider_library() -> str:
    """Returns the path for the real ONNX Runtime's `register_execution_provider_library`."""
    folder = _os.path.dirname(_infini._core.__file__)
    # The second is for an installation by CMake.
    for libraries in ("lib", "../../lib"):
        path = _os.path.join(folder, libraries, "libonnxruntime_provider_infini.so")
        if _os.path.exists(path):
            return _os.path.normpath(path)
    raise _errors.UnsupportedFail(
        "this build has no execution provider; install a wheel, or build with ONNX Runtime's "
        "headers in CMAKE_PREFIX_PATH"
    )


def get_version_string() -> str:
    """Returns the release whose API this follows."""
    return __version__


def get_build_info() -> str:
    """Returns a line that names Infini and its version."""
    return f"Infini {_infini.__version__}, with the API of ONNX Runtime {__version__}"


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
