"""The real ONNX Runtime, if it is installed. Its tools need it to rewrite and quantise models."""

from __future__ import annotations

import functools
import importlib
import importlib.machinery
import sys
from collections.abc import Mapping
from typing import Any

from infini.onnxruntime._errors import ModelFail
from infini.onnxruntime._options import GraphOptimizationLevel, SessionOptions

NAME = "onnxruntime"


def folders() -> list[str]:
    """Those of the installed package, without importing it."""
    spec = importlib.machinery.PathFinder.find_spec(NAME)
    return [] if spec is None else list(spec.submodule_search_locations or ())


def _take_modules() -> dict[str, Any]:
    names = [name for name in sys.modules.copy() if name.partition(".")[0] == NAME]
    return {name: sys.modules.pop(name) for name in names}


@functools.cache
def package() -> Any:
    """None if it is not installed. Whatever stands in for it stays in its place."""
    if not folders():
        return None
    if getattr(sys.modules.get(NAME), "__name__", NAME) == NAME:
        return importlib.import_module(NAME)
    stand_ins = _take_modules()
    try:
        return importlib.import_module(NAME)
    finally:
        _take_modules()
        sys.modules.update(stand_ins)


def write_optimized_model(source: Any, given: SessionOptions, tuning: Mapping[str, Any]) -> None:
    """Has the installed package write `optimized_model_filepath`, in a form that Infini loads."""
    installed = package()
    options = installed.SessionOptions()
    options.optimized_model_filepath = given.optimized_model_filepath
    options.log_severity_level = given.log_severity_level
    # Higher levels write weights in the layout of one CPU.
    level = min(given.graph_optimization_level, GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
    options.graph_optimization_level = installed.GraphOptimizationLevel(int(level))
    for key, value in given._entries.items():
        options.add_session_config_entry(key, value)
    for kind, axis, size in given._axis_sizes:
        getattr(options, f"add_free_dimension_override_by_{kind}")(axis, size)
    try:
        installed.InferenceSession(source, options, ["CPUExecutionProvider"], **tuning)
    except Exception as error:  # Its error classes share no narrower base.
        raise ModelFail(f"ONNX Runtime cannot write the optimised model: {error}") from None
