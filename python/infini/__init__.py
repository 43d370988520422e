"""Runs ONNX models, as in `infini.load("model.onnx").run({"x": x})`, and operators, in `ops`."""

from infini import ops
from infini._core import Error
from infini._core import version as __version__
from infini._devices import DeviceStatus, cpu_instruction_set, devices
from infini._model import Model, Step, load
from infini._tensors import TensorSpec

__all__ = [
    "DeviceStatus",
    "Error",
    "Model",
    "Step",
    "TensorSpec",
    "__version__",
    "cpu_instruction_set",
    "devices",
    "load",
    "ops",
]
