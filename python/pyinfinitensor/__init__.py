"""InfiniTensor's Python API on Infini. It needs the `onnx` package."""

from pyinfinitensor import backend

__all__ = ["backend"]
