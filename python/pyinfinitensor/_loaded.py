"""A graph as it was when it was loaded. Later changes to the graph do not reach it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import infini
import onnx
from infini import UnsupportedError

from pyinfinitensor._proto import declaration, load_proto, to_proto
from pyinfinitensor._tensor import Operator, Tensor, Value, as_array

_RANDOM_TYPES = ("Bernoulli", "Multinomial", "Random")


@dataclass(frozen=True)
class Loaded:
    model: infini.Model
    operators: list[Operator]
    inputs: list[Tensor]
    outputs: list[Tensor]
    # The inputs that a run writes to, by the names of their new values.
    updates: dict[str, Tensor]
    weights: dict[Tensor, Value]

    def present_inputs(self) -> dict[str, Any]:
        values = {tensor._name: tensor._current() for tensor in self.inputs}
        return {
            name: as_array(value) if isinstance(value, onnx.TensorProto) else value
            for name, value in values.items()
        }

    def recompute(
        self, tensor: Tensor, inputs: Mapping[str, Any], shell: onnx.ModelProto, tf32: bool
    ) -> Any:
        """What a tensor between the operators held in a run, from a model of its own."""
        if any(op._type.startswith(_RANDOM_TYPES) for op in self.operators):
            raise UnsupportedError(
                f'"{tensor._name}" was not kept, and random numbers cannot be found again; '
                "call its set_output() before the run"
            )
        declared = [declaration(x, inputs[x._name].shape) for x in self.inputs]
        proto = to_proto(shell, self.operators, declared, self.weights, [tensor._name])
        return load_proto(proto, self.model.device, tf32=tf32).run(inputs)[tensor._name]
