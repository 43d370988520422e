"""Builds small ONNX models and compares Infini's results with a peer's."""

import infini
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


class Graph:
    """`g.Relu(x)` adds a node and returns its output's name. Arrays and numbers become weights."""

    def __init__(self, opset=20, seed=0):
        self.opset = opset
        self.rng = np.random.default_rng(seed)
        self.nodes, self.inputs, self.initializers = [], [], []

    def input(self, name, shape, dtype=np.float32):
        onnx_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, onnx_type, shape))
        return name

    def random(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def constant(self, value, name=None):
        array = np.float32(value) if type(value) is float else value
        name = name or f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def __getattr__(self, op_type):
        def add_node(*inputs, outputs=1, **attributes):
            names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
            name = f"n{len(self.nodes)}"
            results = [f"{name}_{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(op_type, names, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add_node

    def model(self, *outputs):
        declared = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, declared, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def peer_results(proto, inputs):
    """ONNX Runtime, with its own rewrites off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = False  # It trusts axes of one name to be equal.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, inputs)


def assert_close(actual, expected, tolerance=1e-5):
    """The tolerance is relative to the largest finite element, and covers float32 rounding."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1.0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def check(proto, *input_sets, tolerance=1e-5):
    """Runs one loaded model on each set, optimised and not, and returns the optimised model."""
    models = [infini.load(proto, threads=2, optimize=optimize) for optimize in (True, False)]
    for inputs in input_sets:
        expected = peer_results(proto, inputs)
        for model in models:
            for actual, wanted in zip(model.run(inputs).values(), expected, strict=True):
                assert_close(actual, wanted, tolerance)
    return models[0]


def computing_ops(model, inputs=None):
    """The operators of the steps that move or compute data."""
    free = ("view", "shape", "in place")
    return [step.op for step in model.steps(inputs) if step.kernel not in free]
