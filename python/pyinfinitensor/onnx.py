"""ONNX models, in and out."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
from infini import Error, InputError
from infini._tensors import checked_shape

from pyinfinitensor import _import, backend
from pyinfinitensor._export import export
from pyinfinitensor._handler import check_compute_type
from pyinfinitensor._proto import as_initializer

__all__ = ["OnnxStub", "backend", "from_onnx"]


class BadShapesError(InputError, ValueError):
    """It is a ValueError too, as in InfiniTensor."""


class OnnxStub:
    """A loaded model: copy into `inputs`, call `run`, and copy out of `outputs`.

    A dynamic axis has size 1 until `set_input`.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        runtime: backend.Runtime,
        use_naive_allocator: bool = False,
        matmul_compute_type: str = "default",
    ) -> None:
        if not isinstance(model, onnx.ModelProto):
            raise InputError(
                f"the model must be an onnx.ModelProto, not {type(model).__name__}; use onnx.load"
            )
        check_compute_type(matmul_compute_type)
        self.use_naive_allocator = use_naive_allocator
        self.handler = backend.GraphHandler(runtime)
        self.handler._allows_tf32 = matmul_compute_type != "default"
        self.tensor_node_map = _import.fill(self.handler, model)
        self.tensors = dict(self.handler._tensors)
        weights = {weight.name for weight in model.graph.initializer}
        self.inputs = {
            x.name: self.tensors[x.name]
            for x in model.graph.input
            if x.name in self.tensors and x.name not in weights
        }
        self.outputs = {x.name: self.tensors[x.name] for x in model.graph.output}
        self.init()

    @property
    def initializer(self) -> dict[int, onnx.TensorProto]:
        """The weights, by fuid."""
        weights = self.handler._weights()
        return {t.fuid(): as_initializer(t._name, value) for t, value in weights.items()}

    def init(self) -> None:
        """Loads the model, unless that is done. The constructor calls it."""
        self.handler.optimize()

    def optimize(self) -> None:
        """The same as `init`, since loading always optimises."""
        self.handler.optimize()

    def set_input(self, inputShapes: Sequence[Sequence[int]]) -> None:
        """Gives each input a shape, whatever the file declares. One that changes loses its data."""
        if len(inputShapes) != len(self.inputs):
            raise BadShapesError(
                f"one shape per input: expected {len(self.inputs)}, got {len(inputShapes)}"
            )
        shapes = dict(zip(self.inputs.values(), map(checked_shape, inputShapes), strict=True))
        before = {tensor: (tuple(tensor.shape()), tensor._value) for tensor in shapes}
        self.handler._resize(shapes)
        try:
            self.handler.shape_infer()
        except Error:
            self.handler._resize({tensor: shape for tensor, (shape, _) in before.items()})
            for tensor, (_, value) in before.items():
                tensor._value = value
            raise

    def getShape(self, name: str) -> list[int]:
        """Returns the shape of the tensor of that name."""
        if name not in self.tensors:
            raise InputError(f'the model has no tensor "{name}"')
        return self.tensors[name].shape()

    def run(self) -> None:
        """Computes the outputs from what has been copied in."""
        self.handler.run()

    def run_with_cudagraph(self) -> None:
        """The same as `run`, which captures graphs by itself."""
        self.handler.run_with_cudagraph()

    def tune(self) -> None:
        """Prepares the kernels for the present shapes."""
        self.handler.tune()

    def get_perf_time(self) -> float:
        """Returns the time of a run, in milliseconds."""
        return self.handler.get_perf_time()

    def clone_KV(self, tensor: backend.Tensor) -> backend.Tensor:
        """Returns a copy of a tensor that later runs leave alone."""
        clone = backend.Tensor(self.handler, tensor._name)
        clone._value = tensor._current()
        clone._shape, clone._dtype = tuple(tensor.shape()), tensor._numpy_type()
        return clone

    def trim_memory(self) -> None:
        """Frees the working memory that is kept for later runs."""
        self.handler.trim_memory()

    def free_heap(self) -> None:
        """The same as `trim_memory`. A clone is freed with its last reference."""
        self.handler.trim_memory()

    def to_onnx(self, name: str) -> onnx.ModelProto:
        """Returns the graph in standard ONNX, with its present weights, under a name."""
        return export(self.handler, name, list(self.inputs.values()), list(self.outputs.values()))


def from_onnx(
    model: onnx.ModelProto, runtime: backend.Runtime
) -> tuple[dict[str, backend.Tensor], dict[str, backend.Tensor], backend.GraphHandler]:
    """Returns the inputs, the outputs and the handler of an OnnxStub."""
    stub = OnnxStub(model, runtime)
    return stub.inputs, stub.outputs, stub.handler
