"""The names that libraries import from ONNX Runtime's extension module."""

from typing import Any

from infini.onnxruntime import _installed
from infini.onnxruntime._errors import *  # noqa: F403
from infini.onnxruntime._metadata import ModelMetadata, NodeArg  # noqa: F401
from infini.onnxruntime._options import (  # noqa: F401
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from infini.onnxruntime._providers import (  # noqa: F401
    get_all_providers,
    get_available_providers,
    get_device,
)


def __getattr__(name: str) -> Any:
    """The installed package's tools call its native functions, such as those that quantise."""
    installed = None if name.startswith("__") else _installed.package()
    if installed is None:
        raise AttributeError(f"Infini has no {name}; the tools that use it need onnxruntime")
    return getattr(installed.capi._pybind_state, name)
