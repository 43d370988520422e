"""A case of the sweep: a small model with seeded inputs, which are made only when it runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

OPSET = 21
IR_VERSION = 10


@dataclass(frozen=True)
class Tensor:
    """An input of the model, or a constant in it."""

    make: Callable[[np.random.Generator], NDArray[Any]]
    is_constant: bool = False

    def constant(self) -> Tensor:
        return replace(self, is_constant=True)


def uniform(*shape: int, low: float = -3, high: float = 3, dtype: str = "float32") -> Tensor:
    if dtype == "bool":
        return Tensor(lambda rng: rng.random(shape) < 0.5)
    if np.dtype(dtype).kind in "iu":
        return indices(*shape, low=1, high=100, dtype=dtype)
    return Tensor(lambda rng: rng.uniform(low, high, shape).astype(dtype))


def indices(*shape: int, high: int, low: int = 0, dtype: str = "int64") -> Tensor:
    return Tensor(lambda rng: rng.integers(low, high, shape).astype(dtype))


def weight(*shape: int, dtype: str = "float32") -> Tensor:
    return uniform(*shape, low=-0.1, high=0.1, dtype=dtype).constant()


def value(content: Any, dtype: str = "int64") -> Tensor:
    return Tensor(lambda _: np.array(content, dtype), is_constant=True)


def real(content: Any) -> Tensor:
    return value(content, "float32")


@dataclass(frozen=True)
class Case:
    """The nodes read x0, x1 and so on, and give y0, y1 and so on."""

    name: str
    nodes: Sequence[onnx.NodeProto]
    operands: Sequence[Tensor | None]
    opset: int = OPSET
    #: Of the relative L2 error. None for random results.
    tolerance: float | None = field(default=1e-3)

    def build(self) -> tuple[bytes, dict[str, NDArray[Any]]]:
        """The model, and its inputs."""
        rng = np.random.default_rng(0)
        inputs, constants = {}, []
        for index, operand in enumerate(self.operands):
            if operand is None:
                continue
            array = np.asarray(operand.make(rng))
            if operand.is_constant:
                constants.append(numpy_helper.from_array(array, f"x{index}"))
            else:
                inputs[f"x{index}"] = array
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ]
        results = [name for node in self.nodes for name in node.output if name.startswith("y")]
        outputs = [onnx.ValueInfoProto(name=name) for name in results]
        graph = helper.make_graph(self.nodes, "case", declared, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return model.SerializeToString(), inputs

    def channels_last(self) -> Case:
        """With an NHWC image as its first input and its result, as TensorFlow's models have."""
        (inner,) = self.nodes
        middle = onnx.NodeProto()
        middle.CopyFrom(inner)
        middle.input[0], middle.output[0] = "nchw", "result"
        nodes = [
            node("Transpose", "x0", "nchw", perm=[0, 3, 1, 2]),
            middle,
            node("Transpose", "result", "y0", perm=[0, 2, 3, 1]),
        ]
        image, *others = self.operands
        assert image is not None
        nhwc = Tensor(lambda rng: np.ascontiguousarray(image.make(rng).transpose(0, 2, 3, 1)))
        return replace(self, name=f"{self.name}, NHWC", nodes=nodes, operands=[nhwc, *others])


def node(op_type: str, inputs: str, outputs: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(op_type, inputs.split(), outputs.split(), **attributes)


def single(
    name: str,
    *operands: Tensor | None,
    outputs: int = 1,
    opset: int = OPSET,
    tolerance: float | None = 1e-3,
    **attributes: Any,
) -> Case:
    """One node, whose type is the first word of the name."""
    inputs = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    results = [f"y{index}" for index in range(outputs)]
    only = helper.make_node(name.split(maxsplit=1)[0], inputs, results, **attributes)
    return Case(name, [only], operands, opset, tolerance)
