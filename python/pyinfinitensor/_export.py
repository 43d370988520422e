"""Gives a graph as standard ONNX. Unlike the engine, other readers need sorted nodes and types."""

from __future__ import annotations

import infini
import onnx

from pyinfinitensor._graph import Graph
from pyinfinitensor._proto import declaration, to_proto
from pyinfinitensor._tensor import Tensor


def _output(graph: Graph, tensor: Tensor, spec: infini.TensorSpec) -> onnx.ValueInfoProto:
    names = graph._dynamic_axes.get(tensor, {})
    sizes = (None,) * len(tensor.shape()) if spec.shape is None else spec.shape
    return declaration(
        tensor, [n if isinstance(n, int) else names.get(axis, n) for axis, n in enumerate(sizes)]
    )


def export(
    graph: Graph, name: str, first_inputs: list[Tensor], first_outputs: list[Tensor]
) -> onnx.ModelProto:
    graph._sort()
    weights = graph._weights()
    inputs = graph._inputs_beside(weights)
    ordered = dict.fromkeys([tensor for tensor in first_inputs if tensor in inputs] + inputs)
    proto = to_proto(graph._shell, graph._operators, map(graph._declared, ordered), weights, [])
    proto.graph.name, proto.producer_name = name or "model", "infini"
    specs = {spec.name: spec for spec in graph._load().model.outputs}
    for tensor in dict.fromkeys(first_outputs + graph._outputs()):
        proto.graph.output.append(_output(graph, tensor, specs[tensor._name]))
    return proto
