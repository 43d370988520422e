"""Runs and describes a compiled model."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from infini import _core
from infini._binding import InputBinder, encoded, outputs_by_name, plain_runner, specs_of, with_maps
from infini._core import InputError, UnsupportedError
from infini._device_array import checked_stream
from infini._state import State
from infini._steps import Step
from infini._tensors import TensorSpec

#: What pickle stores: a function that makes the model again, and its arguments.
Recipe: TypeAlias = tuple[Callable[..., "Model"], tuple[object, ...]]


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


class Model:
    """A model from `infini.load` or a `GraphBuilder`. Any number of threads may run it at once.

    One from a file is pickled as its path, options and digests, so other processes can load it.
    """

    def __init__(self, core: _core.Model, reduce: Callable[[], Recipe] | None = None) -> None:
        self._core = core
        self._reduce = reduce
        self._binder = InputBinder(core)
        self._outputs = specs_of(core.outputs())
        self._plain = plain_runner(core)
        self._maps = [spec for spec in self._outputs if spec.map_keys]

    @property
    def inputs(self) -> list[TensorSpec]:
        """The inputs that every run needs."""
        return specs_of(self._core.inputs())

    @property
    def optional_inputs(self) -> list[TensorSpec]:
        """The inputs that a run may leave out: with a default in the file, or of optional type."""
        return specs_of(self._core.optional_inputs())

    @property
    def outputs(self) -> list[TensorSpec]:
        """The outputs, in the graph's order."""
        return list(self._outputs)

    @property
    def device(self) -> str:
        """Where it runs, as in "nvidia:0"."""
        return self._core.device()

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
                (encoded(name), [*map(operator.index, shape)]) for name, shape in inputs.items()
            ]
            shapes = self._core.output_shapes(given)
        except (TypeError, AttributeError):
            raise InputError(f"pass a dict of shapes as whole numbers, not {inputs!r}") from None
        pairs = zip(self._outputs, shapes, strict=True)
        return {spec.name: None if shape is None else tuple(shape) for spec, shape in pairs}

    def check_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Raises what `run` would for inputs that are missing, unknown, or not as declared."""
        self._core.check_inputs(self._binder.bind(inputs))

    def release_working_memory(self) -> None:
        """Frees the memory and the graphs that are kept for later runs."""
        self._core.release_working_memory()

    def run(
        self, inputs: Mapping[str, Any], *, keep_on_device: bool = False, stream: int | None = None
    ) -> dict[str, Any]:
        """Returns fresh arrays by name, in the graph's output order. Releases the GIL.

        Inputs may have any strides, and are only read. A sequence is a list of arrays, an optional
        without a value is None, a map is a dict, and the result of ZipMap is a list of dicts.

        Args:
            inputs: By name. A tensor on the model's device is read there.
            keep_on_device: Gives a `DeviceArray` for each tensor, unless the model is on the CPU.
            stream: The handle of the stream whose work makes the inputs. By default it is the one
                that their library is using. Outputs are complete when the run returns.
        """
        if self._plain is not None and stream is None and not keep_on_device:
            outputs = self._plain.run(inputs)
            if outputs is not None:
                return with_maps(self._maps, outputs) if self._maps else outputs
        handle = None if stream is None else checked_stream(stream)
        return with_maps(self._maps, self._run(inputs, None, bool(keep_on_device), handle))

    def state(self, ties: Mapping[str, str]) -> State:
        """Returns a new state. `ties` maps outputs to the inputs that they are in the next run."""
        return State(self._core, self._binder, ties)

    def explain(self, inputs: Mapping[str, Any] | None = None) -> str:
        """Returns a table of the steps: kernel, device, fused nodes and any reason for fallback.

        Given inputs, it runs the model and lists what ran, with copies, shapes and times.
        """
        return self._core.explain(None if inputs is None else self._binder.bind(inputs))

    def steps(self, inputs: Mapping[str, Any] | None = None) -> list[Step]:
        """Returns what `explain` prints, as data."""
        entries = self._core.steps(None if inputs is None else self._binder.bind(inputs))
        return [Step(*entry) for entry in entries]

    def __repr__(self) -> str:
        def listed(specs: list[TensorSpec]) -> str:
            return ", ".join(f"{spec.name}: {spec.type_text()}" for spec in specs)

        return f"<infini.Model ({listed(self.inputs)}) -> ({listed(self.outputs)})>"

    def __copy__(self) -> Model:
        """Nothing can change a model, so it serves as its own copy."""
        return self

    def __deepcopy__(self, memo: object) -> Model:
        return self

    def __reduce__(self) -> Recipe:
        if self._reduce is None:
            raise UnsupportedError("only a model that was loaded from a path can be pickled")
        return self._reduce()

    def _run(
        self,
        inputs: Mapping[str, Any],
        on_value: Callable[[str, str, NDArray[Any], str], None] | None,
        keep_on_device: bool = False,
        stream: int | None = None,
    ) -> dict[str, Any]:
        results = self._core.run(
            self._binder.bind(inputs, stream), on_value, keep_on_device, stream
        )
        return outputs_by_name(self._outputs, results)
