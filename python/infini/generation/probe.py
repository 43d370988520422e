"""Cuts out the part of a decoder that depends on the sequence's length but not on its tokens.

That part computes rotary tables, position embeddings and masks. It is small, so it can be run
at any length to see what it does there.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from infini._loading import load
from infini._model import Model
from infini.generation.outline import load_data, read_outline

_READ_ONLY_SHAPES = {"Shape", "Size"}
# Their operands after the first say which elements to give, and change none.
_REARRANGE = {"Expand", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Unsqueeze"}


class Outline:
    """A decoder's nodes, as they run on an empty KV cache."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._proto = read_outline(path)
        if self._proto.functions:
            self._proto = onnx.inliner.inline_local_functions(self._proto)
        graph = self._proto.graph
        self._tensors = {tensor.name: tensor for tensor in graph.initializer}
        self._nodes = [(node, _operands(node)) for node in self._without_cache_branch(graph)]

    def length_values(self, ties: Mapping[str, str]) -> list[str]:
        """The values that are computed from lengths and positions alone, and then meet the data.

        Those that need the first layer's attention are left out: they would take the whole model
        to compute, and each layer treats positions as the first does.
        """
        inputs = {value.name for value in self._proto.graph.input}
        data = {"input_ids", *ties.values()}
        varying = inputs - data - self._tensors.keys()
        late: set[str] = set()
        found: dict[str, None] = {}
        for node, operands in self._nodes:
            reads_values = node.op_type not in _READ_ONLY_SHAPES
            if _any_in(operands, late) or (reads_values and _any_in(operands, ties.keys())):
                late.update(node.output)
            if reads_values and _any_in(operands, data):
                data.update(node.output)
                met = operands[:1] if node.op_type in _REARRANGE else operands
                found |= {name: None for name in met if name in varying}
            elif _any_in(operands, varying) or _any_in(operands, data):
                varying.update(node.output)
        return [name for name in found if name not in late and name not in inputs]

    def probe(self, outputs: Sequence[str]) -> Probe:
        """Loads the nodes that compute `outputs`. Weights that give only a shape are not read."""
        needed, nodes = self._ancestors(outputs, through_shapes=True)
        read, _ = self._ancestors(outputs, through_shapes=False)
        inputs = [
            value
            for value in self._proto.graph.input
            if value.name in needed and value.name not in self._tensors
        ]
        tensors, unread = [], {}
        for tensor in (self._tensors[name] for name in sorted(needed & self._tensors.keys())):
            if tensor.name in read or not _is_weight(tensor):
                tensors.append(tensor)
            else:
                unread[tensor.name] = tuple(tensor.dims)
                declare = onnx.helper.make_tensor_value_info
                inputs.append(declare(tensor.name, tensor.data_type, tensor.dims))

        declared = [onnx.ValueInfoProto(name=name) for name in outputs]
        proto = ModelProto(
            ir_version=self._proto.ir_version,
            opset_import=self._proto.opset_import,
            graph=onnx.helper.make_graph(nodes, "probe", inputs, declared, tensors),
        )
        for tensor in _tensors_in(proto.graph):
            load_data(tensor, self._folder)
        return Probe(load(proto, threads=1), unread)

    def _ancestors(
        self, outputs: Sequence[str], through_shapes: bool
    ) -> tuple[set[str], list[NodeProto]]:
        names, nodes = set(outputs), []
        for node, operands in reversed(self._nodes):
            is_followed = through_shapes or node.op_type not in _READ_ONLY_SHAPES
            if is_followed and _any_in(node.output, names):
                names.update(operands)
                nodes.append(node)
        return names, nodes[::-1]

    def _without_cache_branch(self, graph: GraphProto) -> Iterator[NodeProto]:
        """A merged export is one If around two decoders."""
        for node in graph.node:
            if node.op_type != "If" or node.input[0] != "use_cache_branch":
                yield node
                continue
            branch = onnx.helper.get_node_attr_value(node, "else_branch")
            self._tensors |= {tensor.name: tensor for tensor in branch.initializer}
            pairs = zip(branch.output, node.output, strict=True)
            outer_names = {inner.name: outer for inner, outer in pairs}
            for inner in branch.node:
                for names in (inner.input, inner.output):
                    names[:] = [outer_names.get(name, name) for name in names]
                yield inner


class Probe:
    """A model from `Outline.probe`."""

    def __init__(self, model: Model, unread_shapes: Mapping[str, tuple[int, ...]]) -> None:
        self._model = model
        self._unread_shapes = unread_shapes

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        """Takes the decoder's inputs. Zeros stand in for the weights that were not read."""
        feed = {
            spec.name: np.zeros(self._unread_shapes[spec.name], spec.dtype)
            if spec.name in self._unread_shapes
            else inputs[spec.name]
            for spec in self._model.inputs
        }
        try:
            return self._model.run(feed)
        finally:
            self._model.release_working_memory()


def _any_in(names: Iterable[str], others: Set[str]) -> bool:
    return not others.isdisjoint(names)


def _is_weight(tensor: TensorProto) -> bool:
    """Lists of sizes and axes, which decide shapes, have one axis at most."""
    return tensor.data_location == TensorProto.EXTERNAL and len(tensor.dims) > 1


def _bodies(node: NodeProto) -> list[GraphProto]:
    return [entry.g for entry in node.attribute if entry.type == entry.GRAPH]


def _operands(node: NodeProto) -> list[str]:
    """Its inputs, and the outer values that its bodies read."""
    operands = [name for name in node.input if name]
    for body in _bodies(node):
        own = {value.name for value in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        read = [name for inner in body.node for name in _operands(inner)]
        read += [value.name for value in body.output]
        operands += [name for name in read if name not in own]
    return operands


def _tensors_in(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        yield from (entry.t for entry in node.attribute if entry.type == entry.TENSOR)
        for body in _bodies(node):
            yield from _tensors_in(body)
