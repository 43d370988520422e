"""Lists an ONNX model's tensors and nodes in a GraphHandler. What they mean is the engine's job."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

import onnx
from infini import InputError, ModelError, UnsupportedError

from pyinfinitensor._expansions import EXPANSIONS, OLDEST_OPSET
from pyinfinitensor._handler import GraphHandler
from pyinfinitensor._nodes import Nodes
from pyinfinitensor._tensor import Operator, Tensor, numpy_type

# From this opset to OLDEST_OPSET, no operator has changed its meaning.
_OLDEST_RAISED_OPSET = 13


class BadGraphError(ModelError, ValueError):
    """A graph does not hold together."""


def _read_by_bodies(node: onnx.NodeProto) -> Iterator[str]:
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from inner.input
            yield from _read_by_bodies(inner)
        yield from (output.name for output in attribute.g.output)


def _own_type(node: onnx.NodeProto, model: onnx.ModelProto) -> str:
    """Empty unless the node is one of InfiniTensor's own."""
    is_own = node.op_type in EXPANSIONS
    is_function = is_own and any(
        (f.domain, f.name) == (node.domain, node.op_type) for f in model.functions
    )
    return node.op_type if is_own and not is_function else ""


def _copy_shell(handler: GraphHandler, model: onnx.ModelProto) -> None:
    shell = handler._shell = onnx.ModelProto(ir_version=max(model.ir_version, 4))
    shell.domain, shell.model_version = model.domain, model.model_version
    shell.doc_string, shell.graph.doc_string = model.doc_string, model.graph.doc_string
    shell.opset_import.extend(model.opset_import)
    shell.functions.extend(model.functions)
    shell.metadata_props.extend(model.metadata_props)
    shell.graph.sparse_initializer.extend(model.graph.sparse_initializer)
    own_types = {_own_type(node, model) for node in model.graph.node} - {""}
    if (needing := sorted(own_types - {"Silu"})) and handler._opset() < OLDEST_OPSET:
        if handler._opset() < _OLDEST_RAISED_OPSET:
            raise UnsupportedError(
                f"{needing[0]} needs a model of opset {_OLDEST_RAISED_OPSET} or later"
            )
        for imports in (shell.opset_import, *(f.opset_import for f in shell.functions)):
            for entry in imports:
                if entry.domain in ("", "ai.onnx"):
                    entry.version = OLDEST_OPSET


def _add_named(handler: GraphHandler, name: str) -> Tensor:
    if name in handler._tensors:
        raise BadGraphError(f'the graph defines "{name}" twice')
    return handler._add_tensor(name)


def _add_weight(handler: GraphHandler, weight: onnx.TensorProto) -> None:
    if onnx.external_data_helper.uses_external_data(weight):
        raise InputError(f'the data of "{weight.name}" is in another file; read it with onnx.load')
    tensor = _add_named(handler, weight.name)
    tensor._shape, tensor._dtype = tuple(weight.dims), numpy_type(weight.data_type)
    tensor._is_weight, tensor._value = True, onnx.TensorProto()
    tensor._value.CopyFrom(weight)


def _add_input(handler: GraphHandler, declared: onnx.ValueInfoProto) -> None:
    if not declared.type.HasField("tensor_type"):
        raise UnsupportedError(
            f'input "{declared.name}" is no tensor; use infini.load for such a model'
        )
    tensor, dims = _add_named(handler, declared.name), declared.type.tensor_type.shape.dim
    is_fixed = [dim.HasField("dim_value") and dim.dim_value >= 0 for dim in dims]
    tensor._shape = tuple(
        dim.dim_value if fixed else 1 for dim, fixed in zip(dims, is_fixed, strict=True)
    )
    tensor._dtype = numpy_type(declared.type.tensor_type.elem_type)
    handler._dynamic_axes[tensor] = {
        axis: dim.dim_param or f"{declared.name}_{axis}"
        for axis, dim in enumerate(dims)
        if not is_fixed[axis]
    }


def _mark_output(handler: GraphHandler, declared: onnx.ValueInfoProto) -> None:
    if declared.name not in handler._tensors:
        raise BadGraphError(f'nothing defines the output "{declared.name}"')
    tensor, dims = handler._tensors[declared.name], declared.type.tensor_type.shape.dim
    tensor.set_output()
    if tensor._source is not None:
        handler._dynamic_axes[tensor] = {a: d.dim_param for a, d in enumerate(dims) if d.dim_param}


def _add_node(handler: GraphHandler, node: onnx.NodeProto, name: str, own_type: str) -> None:
    def tensors(names: Iterator[str]) -> list[Tensor]:
        return [handler._tensors[name] for name in names if name in handler._tensors]

    inputs, outputs = tensors(iter(node.input)), tensors(iter(node.output))
    if not own_type:
        copy = onnx.NodeProto()
        copy.CopyFrom(node)
        added = Operator(name, node.op_type, inputs, outputs, [copy])
        added._captured = tensors(_read_by_bodies(node))
        handler._add_operator(added)
        return
    count = len(inspect.signature(EXPANSIONS[own_type]).parameters) - 1
    if (len(inputs), len(outputs)) != (count, 1) or node.attribute:
        raise BadGraphError(
            f'{own_type} "{name}" must have {count} inputs, one output and no attributes'
        )
    nodes = Nodes(f"{name}#{len(handler._operators)}", handler._opset())
    EXPANSIONS[own_type](nodes, *node.input)
    handler._add_written(nodes, own_type, inputs, outputs)


def fill(handler: GraphHandler, model: onnx.ModelProto) -> dict[str, str]:
    """Returns the name of the node that makes each tensor. The model is left as it is."""
    graph = model.graph
    _copy_shell(handler, model)
    handler._keeps_loose_ends = False
    sparse = {weight.values.name for weight in graph.sparse_initializer}
    for weight in graph.initializer:
        _add_weight(handler, weight)
    for declared in graph.input:
        if declared.name not in handler._tensors and declared.name not in sparse:
            _add_input(handler, declared)

    names = [node.name or f"{node.op_type}_{index}" for index, node in enumerate(graph.node)]
    makers = {
        _add_named(handler, output)._name: name
        for name, node in zip(names, graph.node, strict=True)
        for output in filter(None, node.output)
    }
    for name, node in zip(names, graph.node, strict=True):
        if missing := [
            x for x in node.input if x and x not in handler._tensors and x not in sparse
        ]:
            raise BadGraphError(f'node "{name}" reads "{missing[0]}", which nothing defines')
        _add_node(handler, node, name, _own_type(node, model))
    if cycle := handler._sort():
        reads = (f'"{op._name}" reads {[t._name for t in op._inputs]}' for op in cycle)
        raise BadGraphError(f"the graph has a cycle: {'; '.join(reads)}")
    for output in graph.output:
        _mark_output(handler, output)
    return makers
