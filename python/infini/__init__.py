"""Runs ONNX models, as in `infini.load("model.onnx").run({"x": x})`, and operators, in `ops`."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from infini import _cxx_library  # noqa: F401  # It must come first.

# isort: split
from infini import _devices, distributed, ops
from infini._conformance import CheckResult, check_device
from infini._core import (
    DeviceError,
    Error,
    InputError,
    ModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from infini._core import version as __version__
from infini._device_array import DeviceArray
from infini._devices import (
    DeviceStatus,
    FallbackWarning,
    cpu_instruction_set,
    devices,
    load_module,
    load_torch,
)
from infini._graph_builder import GraphBuilder, GraphValue
from infini._loading import load
from infini._model import Metadata, Model
from infini._state import State
from infini._steps import Step
from infini._tensors import TensorSpec
from infini.generation.api import TextModel, generate, load_text_model
from infini.generation.logprobs import TokenLogprob
from infini.generation.stream import Generation
from infini.generation.tools import ToolCall

__all__ = [
    "CheckResult",
    "DeviceArray",
    "DeviceError",
    "DeviceStatus",
    "Error",
    "FallbackWarning",
    "Generation",
    "GraphBuilder",
    "GraphValue",
    "InputError",
    "Metadata",
    "Model",
    "ModelError",
    "OutOfMemoryError",
    "State",
    "Step",
    "TensorSpec",
    "TextModel",
    "TokenLogprob",
    "ToolCall",
    "UnsupportedError",
    "__version__",
    "check_device",
    "cpu_instruction_set",
    "devices",
    "distributed",
    "generate",
    "load",
    "load_module",
    "load_text_model",
    "load_torch",
    "ops",
]

_devices.add_pip_libraries()


def __getattr__(name: str) -> _ModuleType:
    # The first needs onnx, which is optional, and few programs need the second.
    if name in ("onnx_backend", "onnxruntime"):
        return _importlib.import_module(f"infini.{name}")
    raise AttributeError(f"module 'infini' has no attribute {name!r}")
