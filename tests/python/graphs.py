"""Builds small ONNX models and compares Infini's results with a baseline's."""

import warnings

import infini
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

# `check` also loads each model with each of these.
further_options = []

INT8_GEMMS = [f"int8_{tile}" for tile in ("madd", "maddubs", "vnni", "amx", "dot", "i8mm")]


class Graph:
    """`g.Relu(x)` adds a node and returns its output's name. Arrays and numbers become weights."""

    def __init__(self, opset=20, seed=0, prefix="", ml_opset=3):
        self.opset = opset
        self.ml_opset = ml_opset
        self.prefix = prefix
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
        name = name or f"{self.prefix}c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def __getattr__(self, op_type):
        def add_node(*inputs, outputs=1, **attributes):
            names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
            name = f"{self.prefix}n{len(self.nodes)}"
            results = [f"{name}_{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(op_type, names, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add_node

    def inner(self, prefix):
        """An empty graph whose names differ from this one's, to make a body of."""
        return Graph(self.opset, prefix=self.prefix + prefix)

    def graph(self, *outputs):
        declared = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(self.nodes, "test", self.inputs, declared, self.initializers)

    def model(self, *outputs, functions=()):
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(domain, 1) for domain in ("com.microsoft", "local")]
        opsets.append(helper.make_opsetid("ai.onnx.ml", self.ml_opset))
        return helper.make_model(
            self.graph(*outputs), opset_imports=opsets, ir_version=10, functions=functions
        )


def baseline_results(proto, inputs):
    """ONNX Runtime, with its own rewrites off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = False  # It trusts axes of one name to be equal.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, inputs)


def assert_close(actual, expected, tolerance=1e-5):
    """The tolerance is relative to the largest finite element, and covers float32 rounding."""
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biuO":
        np.testing.assert_array_equal(actual, expected)
        return
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1.0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def reference_results(proto, inputs):
    """ONNX's own evaluator, for what ONNX Runtime lacks or gets wrong."""
    return ReferenceEvaluator(proto).run(None, inputs)


def check(proto, *input_sets, tolerance=1e-5, baseline=baseline_results):
    """Runs one loaded model on each set, optimised and not, and returns the optimised model."""
    models = [infini.load(proto, threads=2, optimize=optimize) for optimize in (True, False)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", infini.FallbackWarning)
        models += [infini.load(proto, **options) for options in further_options]
    for inputs in input_sets:
        expected = baseline(proto, inputs)
        for model in models:
            for actual, wanted in zip(model.run(inputs).values(), expected, strict=True):
                assert_close(actual, wanted, tolerance)
    return models[0]


def check_node(
    op_type, *inputs, opset=20, outputs=1, tolerance=1e-5, baseline=baseline_results, **attributes
):
    """Checks one node. An array is a weight, a `Fed` array an input, and "" is omitted."""
    g = Graph(opset)
    fed = {f"x{index}": v.array for index, v in enumerate(inputs) if isinstance(v, Fed)}
    for name, array in fed.items():
        is_list = array.ndim == 1 and array.dtype == np.int64  # The baseline needs their lengths.
        dynamic = [f"{name}_{axis}" for axis in range(array.ndim)]
        g.input(name, array.shape if is_list else dynamic, array.dtype)
    names = [f"x{index}" if isinstance(v, Fed) else v for index, v in enumerate(inputs)]
    results = getattr(g, op_type)(*names, outputs=outputs, **attributes)
    proto = g.model(*([results] if outputs == 1 else results))
    return check(proto, fed, tolerance=tolerance, baseline=baseline)


class Fed:
    def __init__(self, array):
        self.array = np.asarray(array)


def assert_fails(action, *texts):
    with pytest.raises(infini.Error) as raised:
        action()
    for text in texts:
        assert text in str(raised.value), raised.value


def computing_ops(model, inputs=None):
    """The operators of the steps that move or compute data."""
    free = ("view", "shape", "in place")
    return [step.op for step in model.steps(inputs) if step.kernel not in free]
