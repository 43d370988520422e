"""The operators of a graph that is built by hand."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import infini
import numpy as np
import onnx
from infini import InputError, ModelError, UnsupportedError
from numpy.typing import NDArray
from onnx import TensorProto, helper

from pyinfinitensor._expansions import EXPANSIONS
from pyinfinitensor._graph import Graph
from pyinfinitensor._nodes import Nodes
from pyinfinitensor._tensor import Operator, Tensor

# The nodes below have the forms of this opset and later ones.
_OLDEST_OPSET = 18
_COMPUTE_TYPES = ("default", "tf32", "fp16", "bf16")

_Given: TypeAlias = Tensor | None
_Ints: TypeAlias = Sequence[int]
# From the names of the inputs, it adds the nodes.
_Writer: TypeAlias = Callable[..., object]


class ActType(enum.Enum):
    """The activation that follows a matmul."""

    Linear = enum.auto()
    Relu = enum.auto()
    LeakyRelu = enum.auto()
    Sigmoid = enum.auto()
    Tanh = enum.auto()


def check_compute_type(name: str) -> None:
    if name not in _COMPUTE_TYPES:
        raise InputError(f"the compute type must be one of {_COMPUTE_TYPES}, but is {name!r}")


def _unary(op_type: str) -> Callable[[GraphHandler, Tensor, _Given], Tensor]:
    def method(self: GraphHandler, x: Tensor, y: _Given) -> Tensor:
        return self._node(op_type, [x], y)

    method.__doc__ = f"Adds {op_type}."
    return method


def _binary(op_type: str) -> Callable[[GraphHandler, Tensor, Tensor, _Given], Tensor]:
    def method(self: GraphHandler, a: Tensor, b: Tensor, y: _Given) -> Tensor:
        return self._node(op_type, [a, b], y)

    method.__doc__ = f"Adds {op_type}."
    return method


def _pool(op_type: str, **more: int) -> Callable[..., Tensor]:
    def method(
        self: GraphHandler,
        x: Tensor,
        y: _Given,
        kh: int,
        kw: int,
        dh: int,
        dw: int,
        ph: int,
        pw: int,
        sh: int,
        sw: int,
        ceilMode: int,
    ) -> Tensor:
        window: dict[str, Any] = {
            "kernel_shape": [kh, kw],
            "pads": [ph, pw, ph, pw],
            "strides": [sh, sw],
        }
        if (dh, dw) != (1, 1):
            window["dilations"] = [dh, dw]
        return self._node(op_type, [x], y, ceil_mode=int(ceilMode), **window, **more)

    method.__doc__ = f"Adds {op_type}, by its window, dilations, padding and strides."
    return method


def _listed(values: _Ints | None) -> list[int] | None:
    return None if values is None else list(values)


def _saturated(bound: float | None, dtype: np.dtype[Any]) -> NDArray[Any] | None:
    if bound is None:
        return None
    if dtype.kind not in "iu":
        with np.errstate(over="ignore"):
            return np.array(bound).astype(dtype)
    if math.isnan(bound):
        raise InputError(f"a bound for {dtype} cannot be NaN")
    limits = np.iinfo(dtype)
    if float(bound) >= limits.max:
        return np.array(limits.max, dtype)
    return np.array(limits.min if float(bound) <= limits.min else int(bound), dtype)


class GraphHandler(Graph):
    """Builds a graph. Each operator returns its output `y`, which it makes if that is None."""

    add, sub, mul, div = _binary("Add"), _binary("Sub"), _binary("Mul"), _binary("Div")
    pow, min, max, pRelu = _binary("Pow"), _binary("Min"), _binary("Max"), _binary("PRelu")
    RMSNorm, RoPE = _binary("RMSNorm"), _binary("RoPE")
    relu, silu, gelu, erf = _unary("Relu"), _unary("Silu"), _unary("Gelu"), _unary("Erf")
    sigmoid, tanh = _unary("Sigmoid"), _unary("Tanh")
    hardSigmoid, hardSwish = _unary("HardSigmoid"), _unary("HardSwish")
    abs, sqrt, neg = _unary("Abs"), _unary("Sqrt"), _unary("Neg")
    shape, identity = _unary("Shape"), _unary("Identity")
    maxPool, avgPool = _pool("MaxPool"), _pool("AveragePool", count_include_pad=1)

    def softmax(self, x: Tensor, y: _Given, axis: int) -> Tensor:
        """Adds Softmax along one axis."""
        return self._node("Softmax", [x], y, axis=axis)

    def flatten(self, x: Tensor, y: _Given, axis: int) -> Tensor:
        """Adds Flatten."""
        return self._node("Flatten", [x], y, axis=axis)

    def leakyRelu(self, x: Tensor, y: _Given, alpha: float) -> Tensor:
        """Adds LeakyRelu."""
        return self._node("LeakyRelu", [x], y, alpha=float(alpha))

    def elu(self, x: Tensor, y: _Given, alpha: float) -> Tensor:
        """Adds Elu."""
        return self._node("Elu", [x], y, alpha=float(alpha))

    def clip(self, x: Tensor, y: _Given, min: float | None, max: float | None) -> Tensor:
        """Adds Clip. Either bound may be None."""
        dtype = self._own(x)._numpy_type()
        return self._node("Clip", [x], y, _saturated(min, dtype), _saturated(max, dtype))

    def cast(self, x: Tensor, y: _Given, to: int) -> Tensor:
        """Adds Cast, to the type with that ONNX number."""
        return self._node("Cast", [x], y, to=to)

    def transpose(self, x: Tensor, y: _Given, perm: _Ints | None) -> Tensor:
        """Adds Transpose. With no order it reverses the axes."""
        return self._node("Transpose", [x], y, perm=_listed(perm) or None)

    def reshape(self, x: Tensor, y: _Given, shape: _Ints) -> Tensor:
        """Adds Reshape."""
        return self._node("Reshape", [x], y, list(shape))

    def expand(self, x: Tensor, y: _Given, dims: _Ints) -> Tensor:
        """Adds Expand."""
        return self._node("Expand", [x], y, list(dims))

    def squeeze(self, x: Tensor, y: _Given, axes: _Ints | None) -> Tensor:
        """Adds Squeeze. With no axes it drops all of size 1."""
        return self._node("Squeeze", [x], y, _listed(axes) or None)

    def unsqueeze(self, x: Tensor, y: _Given, axes: _Ints) -> Tensor:
        """Adds Unsqueeze."""
        return self._node("Unsqueeze", [x], y, list(axes))

    def reduceMean(self, x: Tensor, y: _Given, axes: _Ints | None, keepdims: bool) -> Tensor:
        """Adds ReduceMean. With no axes it reduces all."""
        return self._node("ReduceMean", [x], y, _listed(axes), keepdims=int(keepdims))

    def reduceSum(self, x: Tensor, y: _Given, axes: _Ints | None, keepdims: bool) -> Tensor:
        """Adds ReduceSum. With no axes it reduces all."""
        return self._node("ReduceSum", [x], y, _listed(axes), keepdims=int(keepdims))

    def slice(
        self,
        x: Tensor,
        y: _Given,
        starts: _Ints,
        ends: _Ints,
        axes: _Ints | None,
        steps: _Ints | None,
    ) -> Tensor:
        """Adds Slice."""
        return self._node("Slice", [x], y, *map(_listed, (starts, ends, axes, steps)))

    def pad(self, x: Tensor, y: _Given, pads: _Ints, axes: _Ints | None) -> Tensor:
        """Adds Pad, with zeros."""
        return self._node("Pad", [x], y, list(pads), None, _listed(axes))

    def matmul(
        self,
        a: Tensor,
        b: Tensor,
        y: _Given,
        transA: bool,
        transB: bool,
        bias: _Given,
        act: ActType,
        matmul_compute_type: str = "default",
    ) -> Tensor:
        """Adds act(a @ b + bias). It computes in the tensors' own type."""
        check_compute_type(matmul_compute_type)
        if not isinstance(act, ActType):
            raise InputError(f"act must be one of backend.ActType, but is {act!r}")

        def write(nodes: Nodes, left: str, right: str, addend: str = "") -> None:
            def factor(name: str, rank: int, is_transposed: bool) -> str:
                order = [*range(rank - 2), rank - 1, rank - 2]
                return nodes.Transpose(name, perm=order) if is_transposed else name

            result = nodes.MatMul(
                factor(left, len(a.shape()), transA), factor(right, len(b.shape()), transB)
            )
            if addend:
                result = nodes.Add(result, addend)
            if act != ActType.Linear:
                nodes.add(act.name, [result])

        return self._add("MatMul", [a, b] if bias is None else [a, b, bias], [y], write)[0]

    def conv(
        self, x: Tensor, w: Tensor, y: _Given, ph: int, pw: int, sh: int, sw: int, dh: int, dw: int
    ) -> Tensor:
        """Adds Conv, by its padding, strides and dilations. The groups follow from the shapes."""
        images, filters = self._own(x).shape(), self._own(w).shape()
        is_valid = len(images) > 1 and len(filters) > 1 and 0 < filters[1] <= images[1]
        groups = images[1] // filters[1] if is_valid else 1
        return self._node(
            "Conv",
            [x, w],
            y,
            group=groups,
            pads=[ph, pw, ph, pw],
            strides=[sh, sw],
            dilations=[dh, dw],
        )

    def batchNormalization(
        self,
        x: Tensor,
        y: _Given,
        mean: Tensor,
        var: Tensor,
        scale: Tensor,
        bias: Tensor,
        momentum: float,
        eps: float,
        training: bool,
    ) -> Tensor:
        """Adds BatchNormalization, for inference."""
        if training:
            raise UnsupportedError("batchNormalization is not supported with training")
        return self._node("BatchNormalization", [x, scale, bias, mean, var], y, epsilon=float(eps))

    def layerNormalization(
        self,
        x: Tensor,
        scale: Tensor,
        y: _Given,
        bias: _Given,
        eps: float,
        axis: int,
        stash_type: int,
    ) -> Tensor:
        """Adds LayerNormalization, over the axes from `axis` on."""
        inputs = [x, scale] if bias is None else [x, scale, bias]
        return self._node(
            "LayerNormalization", inputs, y, epsilon=float(eps), axis=axis, stash_type=stash_type
        )

    def concat(self, xs: Sequence[Tensor], y: _Given, axis: int) -> Tensor:
        """Adds Concat."""
        return self._node("Concat", xs, y, axis=axis)

    def split(
        self, x: Tensor, ys: Sequence[Tensor] | None, axis: int, parts: int | _Ints
    ) -> list[Tensor]:
        """Adds Split, into so many parts or by these ratios. The last part takes what is left."""
        ratios = [1] * parts if isinstance(parts, int | np.integer) else list(parts)
        shape = self._own(x).shape()
        if not (ratios and all(ratio > 0 for ratio in ratios) and -len(shape) <= axis < len(shape)):
            raise InputError(f"axis {axis} of {shape} cannot be split by {parts}")
        is_last = [0] * (len(ratios) - 1) + [1]

        def write(nodes: Nodes, whole: str) -> None:
            size = nodes.Gather(nodes.Shape(whole), axis)
            shares = nodes.Mul(nodes.Div(size, int(sum(ratios))), ratios)
            rest = nodes.Mul(nodes.Mod(size, int(sum(ratios))), is_last)
            nodes.add("Split", [whole, nodes.Add(shares, rest)], len(ratios), axis=axis)

        return self._add("Split", [x], ys or [None] * len(ratios), write)

    def gather(self, data: Tensor, indices: Tensor, y: _Given, axis: int) -> Tensor:
        """Adds Gather."""
        return self._node("Gather", [data, indices], y, axis=axis)

    def gatherElements(self, data: Tensor, indices: Tensor, y: _Given, axis: int) -> Tensor:
        """Adds GatherElements."""
        return self._node("GatherElements", [data, indices], y, axis=axis)

    def where(self, x_true: Tensor, x_false: Tensor, condition: Tensor, y: _Given) -> Tensor:
        """Adds Where. The condition holds where it is not zero."""

        def write(nodes: Nodes, first: str, second: str, flags: str) -> None:
            nodes.Where(nodes.Cast(flags, to=TensorProto.BOOL), first, second)

        return self._add("Where", [x_true, x_false, condition], [y], write)[0]

    def attentionKVCache(
        self,
        k_cache: Tensor,
        v_cache: Tensor,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        position_id: Tensor,
        y: _Given,
    ) -> Tensor:
        """Adds attention for one token, which it also writes into the caches."""
        return self._node("AttentionKVCache", [k_cache, v_cache, q, k, v, position_id], y)

    def _own(self, tensor: object) -> Tensor:
        if not isinstance(tensor, Tensor) or self._tensors.get(tensor._name) is not tensor:
            raise InputError(f"an operator needs tensors of its own graph, but got {tensor!r}")
        return tensor

    allReduceSum = _unary("AllReduceSum")
    allReduceProd = _unary("AllReduceProd")
    allReduceMin = _unary("AllReduceMin")
    allReduceMax = _unary("AllReduceMax")
    allReduceAvg = _unary("AllReduceAvg")

    def allGather(self, x: Tensor, ys: Sequence[Tensor] | None, n: int) -> list[Tensor]:
        """Adds AllGather, which has an output for each of n ranks."""
        return self._add(
            "AllGather", [x], ys or [None] * n, lambda nodes, x: nodes.add("AllGather", [x], n)
        )

    def broadcast(self, x: Tensor, y: _Given, root: int) -> Tensor:
        """Adds Broadcast."""
        return self._node("Broadcast", [x], y, root=root)

    def send(self, x: Tensor, source: int, destination: int, y: _Given) -> Tensor:
        """Adds Send. Its result is x."""
        return self._node("Send", [x], y, source=source, destination=destination)

    def recv(
        self, y: _Given, source: int, destination: int, dims: _Ints, dtype: int, x: _Given
    ) -> Tensor:
        """Adds Recv, which gives zeros on other ranks than the destination. x is not read."""
        pair = {"source": source, "destination": destination}
        return self._node("Recv", [], y, shape=[*dims], dataType=dtype, **pair)

    def _node(
        self, op_type: str, inputs: Sequence[Tensor], y: _Given, *constants: Any, **attributes: Any
    ) -> Tensor:
        def write(nodes: Nodes, *names: str) -> None:
            nodes.add(op_type, [*names, *constants], **attributes)

        return self._add(op_type, inputs, [y], EXPANSIONS.get(op_type, write))[0]

    def _add(
        self, op_type: str, inputs: Sequence[Tensor], given: Sequence[_Given], write: _Writer
    ) -> list[Tensor]:
        if self._opset() < _OLDEST_OPSET:
            raise UnsupportedError(
                f"operators can be added only to a model of opset {_OLDEST_OPSET} or later"
            )
        nodes = Nodes(f"{op_type}#{len(self._operators)}", self._opset())
        write(nodes, *(self._own(tensor)._name for tensor in inputs))
        nodes.require_standard()
        results = self._results_of(nodes, inputs)
        if len(given) != len(results):
            raise InputError(f"{op_type} has {len(results)} outputs, but was given {len(given)}")
        for y, (shape, dtype) in zip(given, results, strict=True):
            if y is not None and (self._own(y)._source is not None or y in inputs):
                raise InputError(
                    f"{op_type} cannot write to {y}, which is an input or has been written to"
                )
            if y is not None:
                y._require(op_type, dtype, shape)
        outputs = [self._add_tensor() if y is None else y for y in given]
        for tensor, (shape, dtype) in zip(outputs, results, strict=True):
            tensor._shape, tensor._dtype = tuple(shape), dtype
        self._add_written(nodes, op_type, list(inputs), outputs)
        return outputs

    def _add_written(
        self, nodes: Nodes, op_type: str, inputs: list[Tensor], outputs: list[Tensor]
    ) -> None:
        nodes.rename_results([tensor._name for tensor in outputs])
        updates = {new: self._tensors[old] for new, old in nodes.updates.items()}
        added = Operator(nodes.prefix, op_type, inputs, outputs, nodes.added, nodes.constants)
        added._updates = updates
        self._add_operator(added)

    def _results_of(
        self, nodes: Nodes, inputs: Sequence[Tensor]
    ) -> list[tuple[Any, np.dtype[Any]]]:
        """The shape and type of each output, from the engine, which also checks the nodes."""
        declared = [
            helper.make_tensor_value_info(t._name, t.dtype(), t.shape())
            for t in dict.fromkeys(inputs)
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in nodes.added[-1].output]
        graph = helper.make_graph(nodes.added, nodes.prefix, declared, outputs, nodes.constants)
        proto = helper.make_model(graph, opset_imports=self._shell.opset_import)
        try:
            return [(spec.shape, spec.dtype) for spec in infini.load(proto, optimize=False).outputs]
        except ModelError as error:
            raise InputError(f"the operator would make the graph invalid: {error}") from None
