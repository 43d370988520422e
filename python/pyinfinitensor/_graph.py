"""A graph of tensors and operators, which runs by being written as ONNX and loaded."""

from __future__ import annotations

import graphlib
import operator
import os
import statistics
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import infini
import onnx
from infini import Error
from onnx import helper, numpy_helper

from pyinfinitensor._runtime import Runtime
from pyinfinitensor._tensor import Operator, Shape, Tensor, Value, as_array, numpy_type

OPSET = 20
# Protobuf cannot hold 2 GB.
MAX_INLINE_BYTES = 3 << 29
_TIMED_RUNS = 5


@dataclass(frozen=True)
class _Loaded:
    model: infini.Model
    inputs: list[Tensor]
    outputs: list[Tensor]
    # The inputs that a run writes to, by the names of their new values.
    updates: dict[str, Tensor]
    weights: dict[Tensor, Value]


def checked_shape(dims: Any) -> Shape:
    try:
        shape = tuple(map(operator.index, dims))
    except TypeError:
        raise Error(f"a shape must be a list of whole numbers, but is {dims!r}") from None
    if any(size < 0 for size in shape):
        raise Error(f"a shape cannot hold a negative size, but is {list(shape)}")
    return shape


def as_initializer(name: str, value: Value) -> onnx.TensorProto:
    return (
        value
        if isinstance(value, onnx.TensorProto)
        else numpy_helper.from_array(as_array(value), name)
    )


class Graph:
    """The part of a GraphHandler that is not about any one operator."""

    def __init__(self, runtime: Runtime) -> None:
        if not isinstance(runtime, Runtime):
            raise Error(f"the runtime must come from cpu_runtime() or the like, but is {runtime!r}")
        self._runtime = runtime
        self._tensors: dict[str, Tensor] = {}
        self._operators: list[Operator] = []
        # All of the model but its graph's nodes and tensors.
        self._shell = onnx.ModelProto(ir_version=9, opset_import=[helper.make_opsetid("", OPSET)])
        # The names of the axes whose sizes may change without loading the model again.
        self._dynamic_axes: dict[Tensor, dict[int, str]] = {}
        self._allows_tf32 = False
        self._keeps_loose_ends = True  # A tensor that nothing reads is an output.
        # Whether a tensor that is no output may hold a value or a shape that a run outdates.
        self._has_stray_values = False
        self._loaded: _Loaded | None = None
        self._last_run: tuple[_Loaded, dict[str, Value]] | None = None

    def tensor(self, dims: Sequence[int], dtype: int) -> Tensor:
        """Adds a tensor. Its type is an ONNX number."""
        shape, checked = checked_shape(dims), numpy_type(dtype)
        tensor = self._add_tensor()
        tensor._shape, tensor._dtype = shape, checked
        return tensor

    def operators(self) -> list[Operator]:
        """Returns them as they were given."""
        return list(self._operators)

    def getDims(self, tensor: Tensor) -> list[int]:
        """Returns the tensor's shape."""
        return tensor.shape()

    def topo_sort(self) -> bool:
        """Puts each operator after those that it reads from. Returns false if there is a cycle."""
        return not self._sort()

    def data_malloc(self, useNaiveAllocator: bool = False, memPoolSize: int = 0) -> None:
        """Does nothing, since memory is found when it is needed."""

    def optimize(self) -> None:
        """Loads the graph now, which always optimises it, rather than at the first run."""
        if self._operators:
            self._load()

    def change_shape(self, dims: Sequence[int], fuid: int) -> None:
        """Gives an input another shape, and so drops its data."""
        tensor = next((t for t in self._tensors.values() if t.fuid() == fuid), None)
        if tensor is None or tensor._source is not None:
            raise Error(f"change_shape needs the fuid of one of the graph's inputs, not {fuid!r}")
        self._resize({tensor: checked_shape(dims)})

    def shape_infer(self) -> None:
        """Finds the outputs' shapes. Raises if the inputs' do not suit the operators."""
        if self._operators:
            loaded = self._load()
            self._note_shapes(loaded.model, loaded.outputs)

    def run(self) -> None:
        """Computes the outputs from what has been copied in."""
        if not self._operators:
            return
        loaded = self._load()
        inputs = {tensor._name: tensor._current() for tensor in loaded.inputs}
        results = loaded.model.run(inputs, keep_on_device=True)
        if self._has_stray_values:
            self._drop_computed()
        self._last_run = loaded, inputs
        for tensor in loaded.outputs:
            self._store(tensor, results[tensor._name])
        for name, tensor in loaded.updates.items():
            tensor._value = results[name]

    def run_with_cudagraph(self) -> None:
        """The same as `run`, which captures graphs by itself."""
        self.run()

    def tune(self) -> None:
        """Prepares the kernels for the present shapes. No tensor changes."""
        self._time_runs(1)

    def get_perf_time(self) -> float:
        """Returns the time of a run, in milliseconds. No tensor changes."""
        return statistics.median(self._time_runs(1 + _TIMED_RUNS)[1:])

    def trim_memory(self) -> None:
        """Frees the working memory that is kept for later runs."""
        if self._loaded is not None:
            self._loaded.model.release_working_memory()

    def _add_tensor(self, name: str = "") -> Tensor:
        number = len(self._tensors)
        while not name or name in self._tensors:
            name, number = f"tensor{number}", number + 1
        self._tensors[name] = Tensor(self, name)
        return self._tensors[name]

    def _add_operator(self, added: Operator) -> None:
        for tensor in added._inputs + added._captured:
            tensor._has_target = True
        for tensor in added._outputs:
            tensor._source, tensor._is_weight, tensor._value = added, False, None
        self._operators.append(added)
        self._last_run = None
        self._note_change()

    def _note_change(self) -> None:
        self._loaded = None
        self._has_stray_values = True

    def _opset(self) -> int:
        standard = (entry for entry in self._shell.opset_import if entry.domain in ("", "ai.onnx"))
        return next((entry.version for entry in standard), OPSET)

    def _sort(self) -> list[Operator]:
        """Returns the operators that a cycle holds up."""
        sources = {
            op: [t._source for t in op._inputs + op._captured if t._source is not None]
            for op in self._operators
        }
        place = {op: index for index, op in enumerate(self._operators)}
        if all(place[source] < place[op] for op in sources for source in sources[op]):
            return []
        sorter, order = graphlib.TopologicalSorter(sources), list[Operator]()
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            return sorted(set(error.args[1]), key=place.__getitem__)
        while ready := sorter.get_ready():
            order += ready
            sorter.done(*ready)
        self._operators = order
        return []

    def _resize(self, shapes: Mapping[Tensor, Shape]) -> None:
        changed = {tensor: shape for tensor, shape in shapes.items() if shape != tensor._shape}
        for tensor, shape in changed.items():
            old, axes = tensor.shape(), self._dynamic_axes.setdefault(tensor, {})
            is_same_rank = len(old) == len(shape)
            moved = [a for a, size in enumerate(shape) if not is_same_rank or old[a] != size]
            if tensor._is_weight or not is_same_rank or not axes.keys() >= set(moved):
                self._note_change()
            for axis in moved:
                axes.setdefault(axis, f"{tensor._name}_{axis}")
            tensor._shape, tensor._value = shape, None
        if changed:
            self._last_run = None
            self._drop_computed()

    def _drop_computed(self) -> None:
        for tensor in self._tensors.values():
            if tensor._source is not None:
                tensor._shape = tensor._value = None
        self._has_stray_values = False

    def _store(self, tensor: Tensor, value: Any) -> None:
        if not hasattr(value, "shape"):
            raise Error(f'"{tensor._name}" is no tensor; use infini.load for such a model')
        tensor._value, tensor._shape, tensor._dtype = value, value.shape, value.dtype

    def _updates(self) -> dict[str, Tensor]:
        return {name: tensor for op in self._operators for name, tensor in op._updates.items()}

    def _outputs(self) -> list[Tensor]:
        def is_loose_end(tensor: Tensor) -> bool:
            return self._keeps_loose_ends and tensor._source is not None and not tensor._has_target

        return [t for t in self._tensors.values() if t._is_output or is_loose_end(t)]

    def _sources(self) -> tuple[list[Tensor], dict[Tensor, Value]]:
        """The inputs, and the weights with their values. What a run writes to is an input."""
        for tensor in self._updates().values():
            tensor.set_input()
        sources = [tensor for tensor in self._tensors.values() if tensor._source is None]
        weights = {tensor: tensor._current() for tensor in sources if tensor._is_weight}
        return [tensor for tensor in sources if not tensor._is_weight], weights

    def _declared(self, tensor: Tensor) -> onnx.ValueInfoProto:
        axes = self._dynamic_axes.get(tensor, {})
        sizes = [axes.get(axis, size) for axis, size in enumerate(tensor.shape())]
        return helper.make_tensor_value_info(tensor._name, tensor.dtype(), sizes)

    def _to_proto(
        self, inputs: Iterable[Tensor], weights: Mapping[Tensor, Value], outputs: Iterable[str]
    ) -> onnx.ModelProto:
        proto = onnx.ModelProto()
        proto.CopyFrom(self._shell)
        for op in self._operators:
            proto.graph.node.extend(op._nodes)
            proto.graph.initializer.extend(op._constants)
        proto.graph.input.extend(map(self._declared, inputs))
        proto.graph.initializer.extend(
            as_initializer(t._name, value) for t, value in weights.items()
        )
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        return proto

    def _export(
        self, name: str, first_inputs: list[Tensor], first_outputs: list[Tensor]
    ) -> onnx.ModelProto:
        """Unlike the engine, other readers need sorted nodes and the outputs' types."""
        self._sort()
        inputs, weights = self._sources()
        outputs = dict.fromkeys(first_outputs + self._outputs())
        proto = self._to_proto(
            dict.fromkeys(t for t in first_inputs + inputs if t not in weights), weights, []
        )
        proto.graph.name, proto.producer_name = name or "model", "infini"
        inferred = {spec.name: spec.shape for spec in self._load().model.outputs}
        for tensor in outputs:
            sizes = inferred[tensor._name]
            sizes = (None,) * len(tensor.shape()) if sizes is None else sizes
            proto.graph.output.append(
                helper.make_tensor_value_info(tensor._name, tensor.dtype(), sizes)
            )
        return proto

    def _load_proto(
        self, proto: onnx.ModelProto, device: str, optimize: bool = True
    ) -> infini.Model:
        options: dict[str, Any] = {"optimize": optimize, "tf32": self._allows_tf32}
        if sum(len(weight.raw_data) for weight in proto.graph.initializer) <= MAX_INLINE_BYTES:
            return infini.load(proto, device, **options)
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "model.onnx")
            onnx.save_model(proto, path, save_as_external_data=True)
            return infini.load(path, device, **options)

    def _load(self) -> _Loaded:
        if self._loaded is None:
            (inputs, weights), outputs, updates = self._sources(), self._outputs(), self._updates()
            proto = self._to_proto(inputs, weights, [*(t._name for t in outputs), *updates])
            model = self._load_proto(proto, self._runtime.device)
            self._runtime._models.add(model)
            self._loaded = _Loaded(model, inputs, outputs, updates, weights)
        return self._loaded

    def _note_shapes(self, model: infini.Model, outputs: list[Tensor]) -> None:
        """A size that depends on data counts as 1 until a run."""
        shapes = model.output_shapes({s.name: self._tensors[s.name].shape() for s in model.inputs})
        for tensor, spec in zip(outputs, model.outputs, strict=False):
            known = shapes[spec.name]
            guess = tuple(size if isinstance(size, int) else 1 for size in spec.shape or ())
            tensor._dtype = spec.dtype
            if tensor._value is None and tensor._source is not None:
                tensor._shape = guess if known is None else known

    def _infer(self, tensor: Tensor) -> None:
        if self._loaded is not None and tensor in self._loaded.outputs:
            self.shape_infer()
            return
        # Keeping every value would spoil fusion, so this takes a model of its own.
        made = [output for op in self._operators for output in op._outputs]
        proto = self._to_proto(*self._sources(), (output._name for output in made))
        self._note_shapes(self._load_proto(proto, "cpu", optimize=False), made)
        self._has_stray_values = True

    def _recompute(self, tensor: Tensor) -> None:
        """Finds what a tensor between the operators held in the last run."""
        if self._last_run is not None:
            loaded, inputs = self._last_run
            proto = self._to_proto(loaded.inputs, loaded.weights, [tensor._name])
            self._store(
                tensor, self._load_proto(proto, self._runtime.device).run(inputs)[tensor._name]
            )
            self._has_stray_values = True

    def _time_runs(self, count: int) -> list[float]:
        if not self._operators:
            return [0.0] * count
        loaded = self._load()
        inputs = {tensor._name: tensor._current() for tensor in loaded.inputs}
        times = []
        for _ in range(count):
            start = time.perf_counter()
            loaded.model.run(inputs, keep_on_device=True)
            times.append(1000 * (time.perf_counter() - start))
        return times
