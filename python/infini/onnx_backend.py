"""Infini as an `onnx.backend`: `infini.onnx_backend.prepare(model).run([x])`. It needs `onnx`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import infini

__all__ = [
    "Backend",
    "Prepared",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class Prepared(base.BackendRep):
    """A loaded model."""

    def __init__(self, model: infini.Model, graph: onnx.GraphProto) -> None:
        self.model = model
        defaults = {tensor.name for tensor in graph.initializer}
        self._input_names = [info.name for info in graph.input if info.name not in defaults]
        self._output_names = [info.name for info in graph.output]

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Takes a dict, one array, or a list for the inputs without defaults, in their order."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(self._input_names):
                raise infini.InputError(
                    f"the model takes {len(self._input_names)} input(s), but got {len(values)}: "
                    f"pass {', '.join(self._input_names)}"
                )
            inputs = dict(zip(self._input_names, values, strict=True))
        results = self.model.run(inputs)
        named: Any = base.namedtupledict("Outputs", self._output_names)
        outputs: tuple[Any, ...] = named(*(results[name] for name in self._output_names))
        return outputs


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    """A list of arrays is a sequence."""
    if isinstance(value, list) and value and all(isinstance(v, np.ndarray) for v in value):
        element_type = onnx.helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return onnx.helper.make_tensor_sequence_value_info(name, element_type, None)
    array = np.asarray(value)
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, element_type, array.shape)


class Backend(base.Backend):
    """Devices are ONNX's "CPU" and "CUDA:0", or any name from `infini.devices()`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
        """Loads the model. The options that `infini.load` knows go to it."""
        if not isinstance(model, onnx.ModelProto):
            raise infini.InputError(
                f"the model must be an onnx.ModelProto, not {type(model).__name__}; "
                "read it with onnx.load, or use infini.load"
            )
        known = ("threads", "optimize", "fallback", "precision", "tf32", "capture_graphs", "prefer")
        own = {key: options[key] for key in known if key in options}
        return Prepared(infini.load(model, device.lower(), **own), model.graph)

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        """Returns whether the model loads."""
        try:
            cls.prepare(model, device, **options)
        except infini.Error:
            return False
        return True

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Returns whether the device is present."""
        try:
            _, count, *_ = infini._core.device_status(device.lower())
        except infini.Error:
            return False
        return count > int(device.partition(":")[2] or 0)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on a list or dict of arrays, at `opset_version` or else the newest."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise infini.InputError(
                    f"the node takes {len(names)} input(s), but got {len(inputs)}"
                )
            inputs = dict(zip(names, inputs, strict=True))
        declared = [_declare(name, value) for name, value in inputs.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset: Any = options.get("opset_version", onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "node", declared, outputs),
            opset_imports=[onnx.helper.make_opsetid("", opset)],
        )
        return cls.prepare(model, device, **options).run(inputs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
