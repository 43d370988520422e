"""Files with 64 MiB of int8 weights, which show what a load does to quantised weights."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

LAYERS = 16
WIDTH = 2048


def write_quantized_layers(path: Path, quantizes_activations: bool) -> None:
    """A chain of matmuls in QDQ form, with a scale for each column of a weight."""
    rng = np.random.default_rng(0)
    constants = {
        "weight_scales": np.full(WIDTH, 1 / (37 * WIDTH**0.5), np.float32),
        "scale": np.float32(0.04),
        "zero": np.uint8(128),
    }
    nodes = []
    for layer in range(LAYERS):
        x, weight = f"x{layer}", f"w{layer}"
        constants[weight] = rng.integers(-64, 65, (WIDTH, WIDTH), np.int8)
        nodes.append(
            helper.make_node("DequantizeLinear", [weight, "weight_scales"], [f"{weight}f"])
        )
        if quantizes_activations:
            nodes.append(helper.make_node("QuantizeLinear", [x, "scale", "zero"], [f"{x}q"]))
            nodes.append(
                helper.make_node("DequantizeLinear", [f"{x}q", "scale", "zero"], [f"{x}f"])
            )
            x = f"{x}f"
        nodes.append(helper.make_node("MatMul", [x, f"{weight}f"], [f"x{layer + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{layer}", onnx.TensorProto.FLOAT, ["rows", WIDTH])
        for layer in (0, LAYERS)
    )
    initializers = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "layers", [first], [last], initializers)
    opsets = [helper.make_opsetid("", 21)]
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
