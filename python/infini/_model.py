"""Loading and running models."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NoReturn, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from infini import _core
from infini._core import InputError, ModelError, UnsupportedError
from infini._device_array import DeviceArray, checked_stream
from infini._devices import TORCH_IMPLEMENTATION, FallbackWarning, load_torch
from infini._files import Fingerprint, Stamp, stamps_of
from infini._tensors import TensorSpec, as_input, dtype_named

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_INT_MAX = 2**31 - 1


@runtime_checkable
class ModelProto(Protocol):
    """The part of onnx.ModelProto that `load` needs."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


@dataclass(frozen=True)
class Step:
    """One step of a model; the rows of `Model.explain`."""

    op: str
    #: A kernel's name, or "view", "in place", "transfer", "control" or "shape" if it needs none.
    kernel: str
    device: str
    #: The ONNX nodes that the step covers. Empty for a copy that the plan added.
    nodes: tuple[str, ...]
    #: Why it is not on the chosen device, or not on a tuned kernel. Empty if it is.
    fallback: str
    #: The rest are set only by a run.
    result: str
    milliseconds: float
    #: Since the start of the run.
    start_milliseconds: float = 0.0
    #: Multiplications and additions; 0 for a step that mostly moves memory.
    operations: float = 0.0


@dataclass(frozen=True)
class Metadata:
    """What a model's file says of itself. None of it is checked."""

    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    properties: dict[str, str]
    #: In the file's order, with those that are optional or have a default.
    input_names: tuple[str, ...]
    #: One per output. `Model.outputs` has what follows from the nodes.
    output_shapes: tuple[tuple[int | str | None, ...] | None, ...]


@dataclass(frozen=True)
class _Options:
    """Those of `load`."""

    device: str
    threads: int | None
    optimize: bool
    fallback: bool
    tf32: bool = False
    capture_graphs: bool = True
    prefer: str | None = None
    weights: str | None = None
    last_position: tuple[str, ...] = ()

    def to_core(self) -> _core.LoadOptions:
        threads = self.threads
        if threads is not None:
            try:
                threads = operator.index(threads)
            except TypeError:
                raise InputError(
                    f"threads must be a whole number or None, but is {threads!r}"
                ) from None
            threads = max(-_INT_MAX, min(threads, _INT_MAX))
        core = _core.LoadOptions(
            str(self.device), threads, bool(self.optimize), bool(self.fallback)
        )
        core.tf32, core.capture_graphs = bool(self.tf32), bool(self.capture_graphs)
        if self.prefer not in (None, "torch"):
            raise InputError(f'prefer must be None or "torch", but is {self.prefer!r}')
        if self.prefer is not None:
            load_torch()
            core.preferred_implementation = TORCH_IMPLEMENTATION
        if self.weights not in (None, "int8", "int4"):
            raise InputError(f'weights must be None, "int8" or "int4", but is {self.weights!r}')
        core.weights = _core.Weights[self.weights or "exact"]
        for name in self.last_position:
            core.add_last_position(_encoded(name))
        return core


@dataclass(frozen=True)
class _Source:
    """Enough to load a model from its file again, in another process."""

    stamps: tuple[Stamp, ...]
    options: _Options

    @property
    def path(self) -> str:
        return self.stamps[0].path

    @cached_property
    def fingerprints(self) -> tuple[Fingerprint, ...]:
        """They take a reading of the files, so they wait for the first pickling."""
        return tuple(map(Fingerprint.of, self.stamps))


def _load_again(fingerprints: tuple[Fingerprint, ...], options: _Options) -> Model:
    def refuse(path: str) -> NoReturn:
        raise ModelError(f'cannot unpickle the model: "{path}" has changed since it was loaded')

    stamps = [each.stamp_if_unchanged() or refuse(each.path) for each in fingerprints]
    model = load(stamps[0].path, **asdict(options))
    for stamp in set(stamps_of(model._core)) - set(stamps):
        refuse(stamp.path)
    return model


def _specs(entries: list[tuple[str, str, Any, bool, bool]]) -> list[TensorSpec]:
    return [TensorSpec(name, dtype_named(dtype), *rest) for name, dtype, *rest in entries]


def _encoded(name: object) -> bytes:
    return str(name).encode(errors="surrogateescape")


def _as_words(value: object, spec: TensorSpec) -> NDArray[Any]:
    array = as_input(value, spec)
    return array.view(_WORDS[array.itemsize])


def _from_words(words: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(words, tuple):
        return DeviceArray._around(words[0], words[1], dtype)
    if isinstance(words, list):
        return [element.view(dtype) for element in words]
    return None if words is None else words.view(dtype)


def _by_name(specs: list[TensorSpec], results: list[Any]) -> dict[str, Any]:
    pairs = zip(specs, results, strict=True)
    return {spec.name: _from_words(words, spec.dtype) for spec, words in pairs}


class Model:
    """A loaded model, from `infini.load`. Any number of threads may run it at once.

    It is pickled as its path, options and digests, so it can be passed to other processes.
    """

    def __init__(self, core: _core.Model, source: _Source | None = None) -> None:
        self._core = core
        self._source = source
        self._device = core.device()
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
        """The inputs that a run may leave out: with a default in the file, or of optional type."""
        return _specs(self._core.optional_inputs())

    @property
    def outputs(self) -> list[TensorSpec]:
        """The outputs, in the graph's order."""
        return list(self._outputs)

    @property
    def device(self) -> str:
        """Where it runs, as in "nvidia:0"."""
        return self._device

    @property
    def threads(self) -> int:
        """The most CPU threads that one run uses."""
        return self._core.threads()

    @property
    def metadata(self) -> Metadata:
        """The producer, the descriptions and the key-value properties of its file."""
        return Metadata(*self._core.metadata())

    def output_shapes(
        self, inputs: Mapping[str, Sequence[int]]
    ) -> dict[str, tuple[int, ...] | None]:
        """Returns the shape of each output for inputs of these shapes, without a run.

        It is None where it depends on data, or on a branch or a loop.
        """
        try:
            given = [
                (_encoded(name), [*map(operator.index, shape)]) for name, shape in inputs.items()
            ]
            shapes = self._core.output_shapes(given)
        except (TypeError, AttributeError):
            raise InputError(f"pass a dict of shapes as whole numbers, not {inputs!r}") from None
        pairs = zip(self._outputs, shapes, strict=True)
        return {spec.name: None if shape is None else tuple(shape) for spec, shape in pairs}

    def check_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Raises what `run` would for inputs that are missing, unknown, or not as declared."""
        self._core.check_inputs(self._bind(inputs))

    def release_working_memory(self) -> None:
        """Frees the memory and the graphs that are kept for later runs."""
        self._core.release_working_memory()

    def run(
        self, inputs: Mapping[str, Any], *, keep_on_device: bool = False, stream: int | None = None
    ) -> dict[str, Any]:
        """Returns fresh arrays by name, in the graph's output order. Releases the GIL.

        Inputs may have any strides, and are only read. A sequence is a list of arrays, and an
        optional without a value is None.

        Args:
            inputs: By name. A tensor on the model's device is read there.
            keep_on_device: Gives a `DeviceArray` for each tensor, unless the model is on the CPU.
            stream: The handle of the stream whose work makes the inputs. By default it is the one
                that their library is using. Outputs are complete when the run returns.
        """
        handle = None if stream is None else checked_stream(stream)
        return self._run(inputs, None, bool(keep_on_device), handle)

    def state(self, ties: Mapping[str, str]) -> State:
        """Returns a new state. `ties` maps outputs to the inputs that they are in the next run."""
        return State(self, ties)

    def explain(self, inputs: Mapping[str, Any] | None = None) -> str:
        """Returns a table of the steps: kernel, device, fused nodes and any reason for fallback.

        Given inputs, it runs the model and lists what ran, with copies, shapes and times.
        """
        return self._core.explain(None if inputs is None else self._bind(inputs))

    def steps(self, inputs: Mapping[str, Any] | None = None) -> list[Step]:
        """Returns what `explain` prints, as data."""
        entries = self._core.steps(None if inputs is None else self._bind(inputs))
        return [Step(*entry) for entry in entries]

    def __repr__(self) -> str:
        def listed(specs: list[TensorSpec]) -> str:
            return ", ".join(f"{spec.name}: {spec.type_text()}" for spec in specs)

        return f"<infini.Model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[object, ...]]:
        if self._source is None:
            raise UnsupportedError("only a model that was loaded from a path can be pickled")
        return _load_again, (self._source.fingerprints, self._source.options)

    def _run(
        self,
        inputs: Mapping[str, Any],
        on_value: Callable[[str, str, NDArray[Any], str], None] | None,
        keep_on_device: bool = False,
        stream: int | None = None,
    ) -> dict[str, Any]:
        results = self._core.run(self._bind(inputs, stream), on_value, keep_on_device, stream)
        return _by_name(self._outputs, results)

    def _can_stay_on_device(self, value: object, spec: TensorSpec) -> bool:
        """Any other tensor is converted on the host, if it can get there."""
        place = None if isinstance(value, np.ndarray | list) else _core.locate(value)
        if place is None or place[0].startswith("cpu"):
            return False
        if place == (self._device, spec.dtype.name) and not (spec.is_optional or spec.is_sequence):
            return True
        if not hasattr(value, "numpy"):
            raise InputError(
                f'input "{spec.name}" must be {spec.type_text()} for a model on {self._device}, '
                f"but is {place[1]} on {place[0]}; convert it, or pass it in host memory"
            )
        return False

    def _bind(self, inputs: Mapping[str, Any], stream: int | None = None) -> _core._Inputs:
        if not isinstance(inputs, Mapping):
            example = ", ".join(f'"{spec.name}": ...' for spec in self.inputs)
            raise InputError(
                f"the inputs must be a dict by name, not {type(inputs).__name__}; "
                f"pass {{{example}}}"
            )
        tensors, sequences, on_device = [], [], []
        for name, value in inputs.items():
            encoded = _encoded(name)
            spec, dtype = self._inputs_by_name.get(str(name), (None, "uint8"))
            if spec is not None and self._can_stay_on_device(value, spec):
                on_device.append((encoded, value))
                continue
            if stream is not None:  # The host is about to read what the stream may be writing.
                _core.wait_for_stream(self._device, stream)
                stream = None
            if spec is None:
                # The engine reports all wrong names together.
                tensors.append((encoded, dtype, np.empty(0, np.uint8)))
            elif value is None and spec.is_optional:
                continue
            elif not spec.is_sequence:
                tensors.append((encoded, dtype, _as_words(value, spec)))
            elif isinstance(value, list | tuple):
                sequences.append((encoded, dtype, [_as_words(part, spec) for part in value]))
            else:
                raise InputError(
                    f'input "{name}" must be {spec.type_text()}, but is {type(value).__name__}; '
                    "pass a list of arrays"
                )
        return tensors, sequences, on_device


class State:
    """A series of runs in which some outputs are the next run's inputs, from `Model.state`.

    Those stay on the device, and grow in place where they can. It serves one call at a time.
    """

    def __init__(self, model: Model, ties: Mapping[str, str]) -> None:
        if not isinstance(ties, Mapping):
            raise InputError(
                f"the ties must be a dict from outputs to inputs, not {type(ties).__name__}"
            )
        self._model = model
        self._core = _core.State(
            model._core, [(_encoded(output), _encoded(name)) for output, name in ties.items()]
        )
        tied = {str(output) for output in ties}
        self._outputs = [spec for spec in model.outputs if spec.name not in tied]

    def run(
        self, inputs: Mapping[str, Any], *, keep_on_device: bool = False, stream: int | None = None
    ) -> dict[str, Any]:
        """As `Model.run`, for the outputs that are not tied.

        A tied input that is given replaces what is held, so the first run needs them all. After
        an error, the state is as it was, except for cache entries that the run's own lengths had
        given up.
        """
        handle = None if stream is None else checked_stream(stream)
        results = self._core.run(self._bind(inputs, handle), bool(keep_on_device), handle)
        return _by_name(self._outputs, results)

    def steps(self, inputs: Mapping[str, Any]) -> list[Step]:
        """Does the same run, and returns what `Model.steps` tells of one."""
        return [Step(*entry) for entry in self._core.steps(self._bind(inputs))]

    def read(self, name: str) -> NDArray[Any]:
        """Returns a copy of what is held for a tied input."""
        words = self._core.read(_encoded(name))
        return words.view(self._model._inputs_by_name[str(name)][0].dtype)

    def reset(self) -> None:
        """Frees all that is held."""
        self._core.reset()

    def _bind(self, inputs: Mapping[str, Any], stream: int | None = None) -> _core._Inputs:
        bound = self._model._bind(inputs, stream)
        if bound[1]:
            raise UnsupportedError("a state takes no sequences; use Model.run for this model")
        return bound


def _load(
    model: str | os.PathLike[str] | bytes | ModelProto, options: _core.LoadOptions
) -> tuple[_core.Model, str]:
    if isinstance(model, str | os.PathLike):
        if "\0" in os.fsdecode(model):
            raise InputError(
                "the model's path holds a null character; pass a model's data as bytes"
            )
        return _core.load_file(model, options)
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.load_bytes(bytes(model), options)
    if isinstance(model, ModelProto):
        return _core.load_bytes(model.SerializeToString(), options)
    raise InputError(
        f"cannot load a model from {type(model).__name__}; pass a path, bytes or an onnx.ModelProto"
    )


def load(
    model: str | os.PathLike[str] | bytes | ModelProto,
    device: str = "cpu",
    threads: int | None = None,
    optimize: bool = True,
    fallback: bool = True,
    *,
    tf32: bool = False,
    capture_graphs: bool = True,
    prefer: str | None = None,
    weights: str | None = None,
    last_position: Sequence[str] = (),
) -> Model:
    """Loads an ONNX model. Raises `infini.Error` if it cannot be run.

    Args:
        model: A path, the bytes of a file, or an onnx.ModelProto. External data needs a path.
        device: One of `infini.devices()`, with an index if wanted, as in "cpu:0".
        threads: CPU threads per run. None means every core that the process may use.
        optimize: If false, nodes are neither fused nor rewritten.
        fallback: If false, an operator that the device lacks is an error, not a step on the CPU.
        tf32: If true, a GPU may round the factors of float32 products to TensorFloat-32.
        capture_graphs: If false, a GPU's steps are always launched one by one.
        prefer: With "torch", PyTorch's kernels come before Infini's own.
        weights: With "int8" or "int4", the large matrices of products are quantised. That changes
            the results; by default, they are only stored as narrow as they can be without a change.
        last_position: Outputs to cut to the last index of their second axis from the end, such as
            a language model's logits. The rest is not computed where that can be helped.
    """
    if isinstance(last_position, str) or not isinstance(last_position, Iterable):
        raise InputError(
            f"last_position must be a list of outputs' names, but is {last_position!r}"
        )
    options = _Options(
        device,
        threads,
        optimize,
        fallback,
        tf32,
        capture_graphs,
        prefer,
        weights,
        tuple(last_position),
    )
    core, warning = _load(model, options.to_core())
    if warning:
        warnings.warn(warning, FallbackWarning, stacklevel=2)
    stamps = stamps_of(core)
    return Model(core, _Source(stamps, options) if stamps else None)
