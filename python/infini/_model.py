"""Runs and describes a compiled model."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from infini import _core
from infini._binding import InputBinder, Selection, encoded, outputs_by_name, specs_of, with_maps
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
        self._all = Selection(core, ())
        self._outputs = self._all.specs
        self._selections = functools.lru_cache(32)(functools.partial(Selection, core))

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
        self,
        inputs: Mapping[str, Any],
        *,
        outputs: Sequence[str] | None = None,
        out: Mapping[str, Any] | None = None,
        keep_on_device: bool = False,
        stream: int | None = None,
    ) -> dict[str, Any]:
        """Returns fresh arrays by name, in the graph's output order. Releases the GIL.

        Inputs may have any strides, and are only read. A sequence is a list of arrays, an optional
        without a value is None, a map is a dict, and the result of ZipMap is a list of dicts.

        Args:
            inputs: By name. A tensor on the model's device is read there.
            outputs: Only these are computed and returned, in this order.
            out: By output, a dense array or tensor of its type and shape, on the host or the
                model's device. It is filled, and returned in place of a fresh one.
            keep_on_device: Gives a `DeviceArray` for each tensor, unless the model is on the CPU.
            stream: The handle of the stream whose work makes the inputs. By default it is the one
                that their library is using. Outputs are complete when the run returns.
        """
        selection = self._all if outputs is None else self._select(outputs)
        if selection.plain is not None and out is None and stream is None and not keep_on_device:
            results = selection.plain.run(inputs)
            if results is not None:
                return with_maps(selection.maps, results) if selection.maps else results
        if not isinstance(out, Mapping | None):
            raise InputError(f"out must be a dict by output name, not {type(out).__name__}")
        buffers = {str(name): buffer for name, buffer in (out or {}).items()}
        handle = None if stream is None else checked_stream(stream)
        words = self._core.run(
            self._binder.bind(inputs, handle),
            None,
            bool(keep_on_device),
            handle,
            (selection.names, [(encoded(name), buffer) for name, buffer in buffers.items()]),
        )
        return with_maps(selection.maps, outputs_by_name(selection.specs, words)) | buffers

    def state(self, ties: Mapping[str, str]) -> State:
        """Returns a new state. `ties` maps outputs to the inputs that they are in the next run."""
        return State(self._core, self._binder, ties)

    def explain(self, inputs: Mapping[str, Any] | None = None) -> str:
        """Returns a table of the steps: kernel, device, fused nodes and any reason for fallback.

        Given inputs, it runs the model and lists what ran, with copies, shapes and times.
        """
        return self._core.explain(None if inputs is None else self._binder.bind(inputs))

    def steps(
        self, inputs: Mapping[str, Any] | None = None, *, outputs: Sequence[str] | None = None
    ) -> list[Step]:
        """Returns what `explain` prints, as data. With inputs, `outputs` is as in `run`."""
        if inputs is None and outputs is not None:
            raise InputError("the steps for some outputs come from a run; pass inputs too")
        bound = None if inputs is None else self._binder.bind(inputs)
        names = [] if outputs is None else self._select(outputs).names
        return [Step(*entry) for entry in self._core.steps(bound, (names, []))]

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

    def _select(self, outputs: Sequence[str]) -> Selection:
        is_list = isinstance(outputs, Iterable) and not isinstance(outputs, str)
        if not (is_list and (names := tuple(map(str, outputs)))):
            raise InputError(f"outputs must be a list of one name or more, but is {outputs!r}")
        return self._selections(names)

    def _run(
        self,
        inputs: Mapping[str, Any],
        on_value: Callable[[str, str, NDArray[Any], str], None] | None,
    ) -> dict[str, Any]:
        """Unlike `run`, it leaves the result of ZipMap a matrix."""
        results = self._core.run(self._binder.bind(inputs), on_value, False, None, ([], []))
        return outputs_by_name(self._outputs, results)
