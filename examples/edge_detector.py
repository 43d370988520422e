"""Builds a tiny convolutional model in memory, and finds the direction of edges with it."""

from __future__ import annotations

import infini
import numpy as np
import onnx
from onnx import helper, numpy_helper

DIRECTIONS = ("horizontal", "vertical")


def build_model() -> onnx.ModelProto:
    sobel = np.outer([-1, 0, 1], [1, 2, 1]).astype(np.float32)
    filters = numpy_helper.from_array(np.stack([sobel, sobel.T])[:, None], "filters")
    nodes = [
        helper.make_node("Conv", ["images", "filters"], ["gradients"]),
        helper.make_node("Abs", ["gradients"], ["strengths"]),
        helper.make_node("GlobalAveragePool", ["strengths"], ["means"]),
        helper.make_node("Flatten", ["means"], ["scores"]),
    ]
    images = helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["n", 1, "h", "w"])
    scores = helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["n", 2])
    graph = helper.make_graph(nodes, "edges", [images], [scores], [filters])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def main() -> None:
    model = infini.load(build_model())
    horizon = np.repeat([0.0, 1.0], 16)[:, None] * np.ones(32)
    images = {"sky over land": horizon, "wall beside sky": horizon.T}
    scores = model.run({"images": np.stack(list(images.values()))[:, None]})["scores"]
    for name, row in zip(images, scores, strict=True):
        print(f"{name}: found a {DIRECTIONS[row.argmax()]} edge")
    print(f"\n{model.explain()}")


if __name__ == "__main__":
    main()
