"""Another name of `onnxruntime_pybind11_state`."""

from typing import Any

from infini.onnxruntime.capi import onnxruntime_pybind11_state


def __getattr__(name: str) -> Any:
    return getattr(onnxruntime_pybind11_state, name)
