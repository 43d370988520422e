"""Loading and running models."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infini import _core
from infini._core import Error
from infini._tensors import TensorSpec, as_input, dtype_named

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_INT_MAX = 2**31 - 1


class FallbackWarning(UserWarning):
    """Some steps of a model run on the CPU, since its device has no kernels for them."""


@runtime_checkable
class ModelProto(Protocol):
    """The part of onnx.ModelProto that `load` needs."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


@dataclass(frozen=True)
class Step:
    """One step of a model; the rows of `Model.explain`."""

    op: str
    #: A kernel's name, or "view", "in place", "transfer" or "shape" for a step that needs none.
    kernel: str
    device: str
    #: The ONNX nodes that the step covers. Empty for a copy that the plan added.
    nodes: tuple[str, ...]
    #: Why it is not on the chosen device, or not on a tuned kernel. Empty if it is.
    fallback: str
    #: The last two are set only by a run.
    result: str
    milliseconds: float


def _specs(entries: list[tuple[str, str, Any]]) -> list[TensorSpec]:
    return [TensorSpec(name, dtype_named(dtype), shape) for name, dtype, shape in entries]


class Model:
    """A loaded model, from `infini.load`. Any number of threads may run it at once."""

    def __init__(self, core: _core.Model) -> None:
        self._core = core
        self._outputs = _specs(core.outputs())
        self._inputs_by_name = {
            spec.name: (spec, spec.dtype.name) for spec in self.inputs + self.optional_inputs
        }

    @property
    def inputs(self) -> list[TensorSpec]:
        """The inputs that every run needs."""
        return _specs(self._core.inputs())

    @property
    def optional_inputs(self) -> list[TensorSpec]:
        """The inputs that have a default in the file, which a run may override."""
        return _specs(self._core.optional_inputs())

    @property
    def outputs(self) -> list[TensorSpec]:
        """The outputs, in the graph's order."""
        return list(self._outputs)

    @property
    def threads(self) -> int:
        """The most CPU threads that one run uses."""
        return self._core.threads()

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, NDArray[Any]]:
        """Returns fresh arrays by name, in the graph's output order. Releases the GIL.

        Inputs may have any strides, and are only read.
        """
        words = self._core.run(self._bind(inputs))
        return {
            spec.name: array.view(spec.dtype)
            for spec, array in zip(self._outputs, words, strict=True)
        }

    def explain(self, inputs: Mapping[str, ArrayLike] | None = None) -> str:
        """Returns a table of the steps: kernel, device, fused nodes and any reason for fallback.

        Given inputs, it runs the model and lists what ran, with copies, shapes and times.
        """
        return self._core.explain(None if inputs is None else self._bind(inputs))

    def steps(self, inputs: Mapping[str, ArrayLike] | None = None) -> list[Step]:
        """Returns what `explain` prints, as data."""
        entries = self._core.steps(None if inputs is None else self._bind(inputs))
        return [Step(*entry) for entry in entries]

    def __repr__(self) -> str:
        def listed(specs: list[TensorSpec]) -> str:
            return ", ".join(f"{spec.name}: {spec.type_text()}" for spec in specs)

        return f"<infini.Model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"

    def _bind(self, inputs: Mapping[str, ArrayLike]) -> list[tuple[bytes, str, NDArray[Any]]]:
        if not isinstance(inputs, Mapping):
            example = ", ".join(f'"{spec.name}": ...' for spec in self.inputs)
            raise Error(
                f"the inputs must be a dict by name, not {type(inputs).__name__}; "
                f"pass {{{example}}}"
            )
        bound = []
        for name, value in inputs.items():
            encoded = str(name).encode(errors="surrogateescape")
            if known := self._inputs_by_name.get(str(name)):
                array = as_input(value, known[0])
                bound.append((encoded, known[1], array.view(_WORDS[array.itemsize])))
            else:
                # The engine reports all wrong names together.
                bound.append((encoded, "uint8", np.empty(0, np.uint8)))
        return bound


def _load_options(
    device: str, threads: int | None, optimize: bool, fallback: bool
) -> _core.LoadOptions:
    if threads is not None:
        try:
            threads = operator.index(threads)
        except TypeError:
            raise Error(f"threads must be a whole number or None, but is {threads!r}") from None
        threads = max(-_INT_MAX, min(threads, _INT_MAX))
    return _core.LoadOptions(str(device), threads, bool(optimize), bool(fallback))


def _load(
    model: str | os.PathLike[str] | bytes | ModelProto, options: _core.LoadOptions
) -> tuple[_core.Model, str]:
    if isinstance(model, str | os.PathLike):
        if "\0" in os.fsdecode(model):
            raise Error("the model's path holds a null character; pass a model's data as bytes")
        return _core.load_file(model, options)
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.load_bytes(bytes(model), options)
    if isinstance(model, ModelProto):
        return _core.load_bytes(model.SerializeToString(), options)
    raise Error(
        f"cannot load a model from {type(model).__name__}; pass a path, bytes or an onnx.ModelProto"
    )


def load(
    model: str | os.PathLike[str] | bytes | ModelProto,
    device: str = "cpu",
    threads: int | None = None,
    optimize: bool = True,
    fallback: bool = True,
) -> Model:
    """Loads an ONNX model. Raises `infini.Error` if it cannot be run.

    Args:
        model: A path, the bytes of a file, or an onnx.ModelProto. External data needs a path.
        device: One of `infini.devices()`, with an index if wanted, as in "cpu:0".
        threads: CPU threads per run. None means every core that the process may use.
        optimize: If false, nodes are neither fused nor rewritten.
        fallback: If false, an operator that the device lacks is an error, not a step on the CPU.
    """
    core, warning = _load(model, _load_options(device, threads, optimize, fallback))
    if warning:
        warnings.warn(warning, FallbackWarning, stacklevel=2)
    return Model(core)
