"""A graph of tensors and operators, which runs by being written as ONNX and loaded.

It does not use `infini.GraphBuilder`. A stub's graph holds any ONNX nodes, operators may be added
to it, and `to_onnx` gives all of it back, so each operator needs its ONNX form anyway.
"""

from __future__ import annotations

import graphlib
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import infini
import onnx
from infini import InputError, UnsupportedError
from infini._tensors import checked_shape
from onnx import helper

from pyinfinitensor._loaded import Loaded
from pyinfinitensor._proto import declaration, load_proto, to_proto
from pyinfinitensor._runtime import Runtime
from pyinfinitensor._tensor import Operator, Shape, Tensor, Value, numpy_type

OPSET = 20
_TIMED_RUNS = 5


class Graph:
    """The part of a GraphHandler that is not about any one operator."""

    def __init__(self, runtime: Runtime) -> None:
        if not isinstance(runtime, Runtime):
            raise InputError(
                f"the runtime must come from cpu_runtime() or the like, but is {runtime!r}"
            )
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
        self._loaded: Loaded | None = None
        self._last_run: tuple[Loaded, dict[str, Any]] | None = None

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
        """Gives an input another shape, and so drops its data and all that was computed."""
        tensor = next((t for t in self._tensors.values() if t.fuid() == fuid), None)
        if tensor is None or tensor._source is not None:
            raise InputError(
                f"change_shape needs the fuid of one of the graph's inputs, not {fuid!r}"
            )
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
        inputs = loaded.present_inputs()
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
            raise UnsupportedError(
                f'"{tensor._name}" is no tensor; use infini.load for such a model'
            )
        tensor._value, tensor._shape, tensor._dtype = value, value.shape, value.dtype

    def _updates(self) -> dict[str, Tensor]:
        return {name: tensor for op in self._operators for name, tensor in op._updates.items()}

    def _outputs(self) -> list[Tensor]:
        def is_loose_end(tensor: Tensor) -> bool:
            return self._keeps_loose_ends and tensor._source is not None and not tensor._has_target

        return [t for t in self._tensors.values() if t._is_output or is_loose_end(t)]

    def _weights(self) -> dict[Tensor, Value]:
        return {t: t._current() for t in self._tensors.values() if t._is_weight}

    def _constants(self) -> dict[Tensor, Value]:
        """The weights that no run writes to."""
        updated = set(self._updates().values())
        return {tensor: value for tensor, value in self._weights().items() if tensor not in updated}

    def _inputs_beside(self, weights: Mapping[Tensor, Value]) -> list[Tensor]:
        return [t for t in self._tensors.values() if t._source is None and t not in weights]

    def _declared(self, tensor: Tensor) -> onnx.ValueInfoProto:
        axes = self._dynamic_axes.get(tensor, {})
        return declaration(tensor, [axes.get(a, size) for a, size in enumerate(tensor.shape())])

    def _to_proto(self, weights: Mapping[Tensor, Value], outputs: Iterable[str]) -> onnx.ModelProto:
        inputs = map(self._declared, self._inputs_beside(weights))
        return to_proto(self._shell, self._operators, inputs, weights, outputs)

    def _load(self) -> Loaded:
        if self._loaded is None:
            weights, outputs, updates = self._constants(), self._outputs(), self._updates()
            proto = self._to_proto(weights, [*(t._name for t in outputs), *updates])
            model = load_proto(proto, self._runtime.device, tf32=self._allows_tf32)
            self._runtime._models.add(model)
            for tensor, spec in zip(outputs, model.outputs, strict=False):
                tensor._dtype = spec.dtype
            inputs = self._inputs_beside(weights)
            self._loaded = Loaded(model, self.operators(), inputs, outputs, updates, weights)
        return self._loaded

    def _was_computed(self, tensor: Tensor) -> bool:
        return self._last_run is not None and tensor._source in self._last_run[0].operators

    def _note_shapes(self, model: infini.Model, outputs: list[Tensor]) -> None:
        """A size that depends on data counts as 1 until a run, and is then left to the value."""
        shapes = model.output_shapes({s.name: self._tensors[s.name].shape() for s in model.inputs})
        for tensor, spec in zip(outputs, model.outputs, strict=False):
            if tensor._value is not None or tensor._source is None:
                continue
            tensor._shape = shapes[spec.name]
            if tensor._shape is None and not self._was_computed(tensor):
                tensor._shape = tuple(n if isinstance(n, int) else 1 for n in spec.shape or ())

    def _load_every_value(self) -> tuple[infini.Model, list[Tensor]]:
        """Keeping every value would spoil fusion, so this takes a model of its own."""
        made = [output for op in self._operators for output in op._outputs]
        proto = self._to_proto(self._constants(), (output._name for output in made))
        model = load_proto(proto, "cpu", optimize=False)
        for tensor, spec in zip(made, model.outputs, strict=True):
            tensor._dtype = spec.dtype
        return model, made

    def _infer_types(self) -> None:
        self._load_every_value()

    def _infer_shape(self, tensor: Tensor) -> None:
        if self._loaded is not None and tensor in self._loaded.outputs:
            self.shape_infer()
        else:
            self._note_shapes(*self._load_every_value())
            self._has_stray_values = True
        if tensor._shape is None:
            self._recompute(tensor)

    def _recompute(self, tensor: Tensor) -> None:
        """Finds what a tensor between the operators held in the last run."""
        if self._last_run is not None and self._was_computed(tensor):
            loaded, inputs = self._last_run
            self._store(tensor, loaded.recompute(tensor, inputs, self._shell, self._allows_tf32))
            self._has_stray_values = True

    def _time_runs(self, count: int) -> list[float]:
        if not self._operators:
            return [0.0] * count
        loaded = self._load()
        inputs = loaded.present_inputs()
        times = []
        for _ in range(count):
            start = time.perf_counter()
            loaded.model.run(inputs, keep_on_device=True)
            times.append(1000 * (time.perf_counter() - start))
        return times
