"""Writes the ONNX nodes of one operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from infini import UnsupportedError
from onnx import helper, numpy_helper

# ONNX lacks these, and the engine reads them as InfiniTensor writes them.
_COLLECTIVES = frozenset(
    """AllGather AllReduceAvg AllReduceMax AllReduceMin AllReduceProd AllReduceSum Broadcast Recv
    Send""".split()  # noqa: SIM905
)


class Nodes:
    """`nodes.Relu(x)` adds a node and returns its output's name.

    An input is a name, None if it is omitted, or else the value of a constant.
    """

    def __init__(self, prefix: str, opset: int) -> None:
        self.prefix, self.opset = prefix, opset
        self.added: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        #: The new values of inputs that the operator writes to, and those inputs.
        self.updates: dict[str, str] = {}

    def add(self, op_type: str, inputs: Any, count: int = 1, **attributes: Any) -> list[str]:
        name = f"{self.prefix}/{len(self.added)}"
        outputs = [f"{name}:{index}" for index in range(count)]
        names = [self._name_of(value) for value in inputs]
        self.added.append(helper.make_node(op_type, names, outputs, name, **attributes))
        return outputs

    def rename_results(self, names: list[str]) -> None:
        """The results are the outputs of the last node."""
        self.added[-1].output[:] = names

    def require_standard(self) -> None:
        """The engine takes nodes that are newer than their model's opset, but others do not."""
        for node in (node for node in self.added if node.op_type not in _COLLECTIVES):
            is_known = onnx.defs.has(node.op_type, self.opset)
            known = onnx.defs.get_schema(node.op_type, self.opset).attributes if is_known else {}
            if not is_known or any(attribute.name not in known for attribute in node.attribute):
                raise UnsupportedError(
                    f"this {node.op_type} needs a later opset than the model's {self.opset}"
                )

    def __getattr__(self, op_type: str) -> Callable[..., str]:
        return lambda *inputs, **attributes: self.add(op_type, inputs, **attributes)[0]

    def _name_of(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value, np.int64 if isinstance(value, list | tuple | int) else None)
        name = f"{self.prefix}/constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name
