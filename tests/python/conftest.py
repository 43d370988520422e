import numpy as np
import pytest
from graphs import Graph


@pytest.fixture
def g():
    return Graph()


@pytest.fixture
def linear():
    """y = relu(x @ w + 1) for x of shape [batch, 4], and the same function in NumPy."""
    graph = Graph()
    weight = graph.random(4, 3)
    graph.Relu(graph.Add(graph.MatMul(graph.input("x", ["batch", 4]), weight), 1.0))
    graph.nodes[-1].output[0] = "y"
    return graph.model("y"), lambda x: np.maximum(np.asarray(x, np.float32) @ weight + 1, 0)


@pytest.fixture
def linear_path(linear, tmp_path):
    path = tmp_path / "a model é.onnx"
    path.write_bytes(linear[0].SerializeToString())
    return path
