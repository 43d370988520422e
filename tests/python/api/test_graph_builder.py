"""Graphs that are built by calls, against NumPy and against the same graph in ONNX."""

import operator
import re
from pathlib import Path

import infini
import ml_dtypes
import numpy as np
import pytest
from graphs import assert_close, baseline_results, computing_ops
from infini import GraphBuilder, InputError, UnsupportedError


@pytest.fixture
def graph():
    return GraphBuilder(threads=2)


def run(value, **inputs):
    return value.builder.build({"y": value}).run(inputs)["y"]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def test_the_documented_example(capsys):
    page = (Path(__file__).parents[3] / "docs/graph-builder.md").read_text()
    code, names = re.search(r"```python\n(.*?)```", page, re.S)[1], {}
    exec(code, names)
    expected = softmax(np.maximum(names["images"].reshape(2, 12) @ names["weight"] + 1, 0))
    assert_close(names["y"], expected)
    assert f"# {capsys.readouterr().out}" in code
    assert computing_ops(names["model"]) == ["matmul", "softmax"]


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_arithmetic_takes_values_arrays_and_numbers_on_either_side(graph, g, name):
    function = getattr(operator, name)
    a, b = np.abs(g.random(3, 4)) + 1, np.abs(g.random(4)) + 1
    a[0, :2] = b[0], 2

    def results(x, y):
        return [function(*pair) for pair in [(x, y), (x, b), (b, x), (x, 2), (1.5, x)]]

    values = results(graph.input("a", "float32", ["n", 4]), graph.input("b", np.float32, [None]))
    model = graph.build({str(index): value for index, value in enumerate(values)})
    assert_close(list(model.run({"a": a, "b": b}).values()), results(a, b))


def test_a_network_runs_as_the_same_steps_as_its_onnx_form(graph, g):
    weight, bias, head = g.random(8, 3, 3, 3), g.random(8), g.random(8, 5)
    x = graph.input("x", "float32", ["batch", 3, "height", "width"])
    features = graph.apply("conv", x, weight, bias=bias, strides=[2, 2], pads=[1, 1, 1, 1])
    pooled = graph.apply("reduce_mean", graph.apply("relu", features), [2, 3], keep_dims=False)
    model = graph.build({"y": -(pooled @ head)})

    x = g.input("x", ["batch", 3, "height", "width"])
    features = g.Conv(x, weight, bias, strides=[2, 2], pads=[1, 1, 1, 1])
    pooled = g.ReduceMean(g.Relu(features), np.array([2, 3]), keepdims=0)
    proto = g.model(g.Neg(g.MatMul(pooled, head)))
    assert computing_ops(model) == computing_ops(infini.load(proto))
    for shape in [(1, 3, 5, 5), (2, 3, 8, 11)]:
        inputs = {"x": g.random(*shape)}
        assert_close(model.run(inputs)["y"], baseline_results(proto, inputs)[0])


@pytest.mark.parametrize("optimize", [True, False])
def test_attention_with_a_kv_cache_in_a_state(g, optimize):
    graph = GraphBuilder(optimize=optimize)
    token = graph.input("token", "float32", [2, 1, 8])
    cache = graph.apply("concat", graph.input("past", "float32", [2, "past", 8]), token, axis=1)
    weights = graph.apply("softmax", token @ cache.transpose([0, 2, 1]) / 8**0.5)
    model = graph.build({"y": weights @ cache, "present": cache})
    assert ("softmax" in computing_ops(model)) != optimize

    state, tokens = model.state({"present": "past"}), g.random(2, 5, 8)
    for step in range(5):
        query, seen = tokens[:, step : step + 1], tokens[:, : step + 1]
        inputs = {"token": query} | ({} if step else {"past": tokens[:, :0]})
        assert_close(state.run(inputs)["y"], softmax(query @ seen.swapaxes(1, 2) / 8**0.5) @ seen)


def test_values_know_their_types_and_shapes(graph):
    x = graph.input("x", "float16", ["batch", None, 6])
    best, indices = graph.apply_for_all("top_k", x, 2)
    assert (best.dtype, best.shape) == (np.float16, ("batch", None, 2))
    assert indices.dtype == np.int64
    assert repr(x.transpose([2, 0, 1]).cast(bool)) == "<infini.GraphValue bool[6, batch, ?]>"
    assert graph.apply("cast", x, to=np.int8).dtype == np.int8
    assert x.reshape([x.size(0), x.size(1), 2, 3]).shape == ("batch", None, 2, 3)


def test_axes_of_one_name_must_be_equal(graph, g):
    total = graph.input("a", "float32", ["n"]) + graph.input("b", "float32", ["n"])
    assert total.shape == ("n",)
    with pytest.raises(InputError, match='axis "n" is 3 in input "a" but 1 in input "b"'):
        run(total, a=g.random(3), b=g.random(1))


@pytest.mark.parametrize("dtype", ["float64", ">i4", bool, ml_dtypes.bfloat16, ml_dtypes.int4])
def test_a_constant_is_a_copy_of_any_layout(graph, g, dtype):
    array = (g.random(3, 4) * 2).astype(dtype)[::-1].T
    expected = array.copy()
    constant = graph.constant(array)
    array[...] = 0
    np.testing.assert_array_equal(run(constant), expected)


def test_numbers_keep_their_values(graph):
    x = graph.input("x", "int64", [2])
    y = graph.apply("where", x < 1, 2**62 + 1, x + graph.constant([1.0, 2.0], "int64"))
    assert run(y, x=np.array([0, 5])).tolist() == [2**62 + 1, 7]


def test_an_integer_serves_for_a_float_attribute(graph, g):
    x = g.random(9) * 2
    y = graph.apply("clamp", graph.input("x", "float32", [9]), min=0, max=np.int8(1))
    assert_close(run(y, x=x), x.clip(0, 1))


def test_constants_are_folded_and_unused_nodes_dropped(graph, g):
    x, weight = graph.input("x", "float32", [4]), g.random(4)
    graph.apply("exp", x)
    model = graph.build({"y": x - graph.apply("tanh", weight), "x": x})
    assert computing_ops(model) == ["sub"]
    assert_close(model.run({"x": weight})["y"], weight - np.tanh(weight))


def test_float16_keeps_float32_between_nodes_as_in_a_file(graph):
    x = graph.input("x", "float16", [2])
    assert run(x * x / x, x=np.float16([300, 2])).tolist() == [300, 2]


def test_it_takes_the_options_of_load(g):
    weight, x = g.random(128, 160), g.random(1, 3, 128)
    options = {"threads": 1, "weights": "int8", "last_position": ["y"]}
    graph = GraphBuilder("cpu:0", **options)
    model = graph.build({"y": graph.input("x", "float32", [1, "n", 128]) @ weight})
    assert (model.threads, model.outputs[0].shape) == (1, (1, 1, 160))

    g.MatMul(g.input("x", [1, "n", 128]), weight)
    g.nodes[-1].output[0] = "y"
    y = model.run({"x": x})["y"]
    np.testing.assert_array_equal(y, infini.load(g.model("y"), **options).run({"x": x})["y"])
    assert 1e-4 < np.abs(y - x[:, -1:] @ weight).max() < 0.5
    with pytest.raises(infini.DeviceError):
        GraphBuilder("cpu:1")


FAULTS = {
    "matmul(float32[2, 4], float32[5, 3]): a is [2, 4]": lambda b, x: x @ np.ones((5, 3), "f"),
    "the types must be equal": lambda b, x: x + np.ones(4),
    "int32 cannot hold the number 0.5": lambda b, x: x.cast("int32") * 0.5,
    "uint8 cannot hold the number -1": lambda b, x: x.cast("uint8") + -1,
    "float32 cannot hold the number 1e+300": lambda b, x: x + 1e300,
    "fits an int64": lambda b, x: x + 2**64,
    "needs a value beside it": lambda b, x: b.apply("add", 1, 2),
    'no attribute "axes"; it has axis': lambda b, x: b.apply("softmax", x, axes=1),
    'attribute "axis" must be an integer': lambda b, x: b.apply("softmax", x, axis=0.5),
    'attribute "axis" must be a whole': lambda b, x: b.apply("softmax", x, axis=None),
    'the input "other" is missing': lambda b, x: b.apply("add", x),
    'the input "input" is given twice': lambda b, x: b.apply("relu", x, input=x),
    "at most 1 inputs": lambda b, x: b.apply("relu", x, x),
    "by its name": lambda b, x: b.apply(np.add, x, x),
    "axis 2 is out of range": lambda b, x: x.size(2),
    "must be integers, but one is float32[2, 4]": lambda b, x: x.reshape([x]),
    "give [0.5] as an array": lambda b, x: x * [0.5],
    "a list's item must be a whole number": lambda b, x: x.reshape(["n"]),
    "an input's name must be a string": lambda b, x: b.input(3, "int8", []),
    "another graph": lambda b, x: x + GraphBuilder().constant(1.0),
    "no elements until the run": lambda b, x: bool(x > 0),
    'input "x": it needs a name of its own': lambda b, x: b.input("x", "int8", []),
    "a size cannot be -1": lambda b, x: b.input("z", "int8", [-1]),
    "the shape must be a list": lambda b, x: b.input("z", "int8", "batch"),
    "is no element type": lambda b, x: b.input("z", "float33", []),
    "real numbers or booleans": lambda b, x: b.constant("text"),
    "cannot be read as an array": lambda b, x: b.constant([[1], [2, 3]]),
    "int8 cannot hold": lambda b, x: b.constant(300, "int8"),
    "a dict of values": lambda b, x: b.build([x]),
    "at least one output": lambda b, x: b.build({}),
}


@pytest.mark.parametrize("text", FAULTS)
def test_a_faulty_call_is_refused_and_leaves_the_graph_as_it_was(graph, g, text):
    x = graph.input("x", "float32", [2, 4])
    with pytest.raises(InputError, match=re.escape(text)):
        FAULTS[text](graph, x)
    array = g.random(2, 4)
    assert_close(run(x + 1, x=array), array + 1)


def test_what_is_not_a_core_operator_is_unsupported(graph):
    x = graph.input("x", "float32", [2, 2])
    with pytest.raises(UnsupportedError, match='unknown operator "Relu"; GraphBuilder'):
        graph.apply("Relu", x)
    with pytest.raises(UnsupportedError, match="alpha is not supported in a graph"):
        graph.apply("matmul", x, x, alpha=2)


def test_an_error_in_the_run_names_the_call(graph, g):
    ids = graph.input("ids", "int64", [1])
    with pytest.raises(InputError, match=r'gather \(node "#1"\): index 4'):
        run(graph.apply("gather", g.random(3), ids + 1), ids=np.array([3]))


def test_build_uses_the_graph_up(graph):
    x = graph.input("x", "float32", [2])
    graph.build({"y": x})
    for action in (lambda: x + 1, lambda: graph.constant(1), lambda: graph.build({"y": x})):
        with pytest.raises(InputError, match="has been built already"):
            action()
    assert x.shape == (2,)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_every_operator_takes_any_inputs_or_refuses_them(dtype):
    assert GraphBuilder.operators()["softmax"].startswith("softmax(input, axis=-1): ")
    accepted = set()
    for name in GraphBuilder.operators():
        for count in range(5):
            graph = GraphBuilder(threads=1)
            x = graph.input("x", dtype, ["n", 2])
            try:
                model = graph.build({"y": graph.apply(name, *[x] * count)})
                model.run({"x": np.ones((2, 2), dtype)})
            except (InputError, UnsupportedError):
                continue
            accepted.add(name)
    assert accepted >= {"add", "concat", "matmul", "transpose"}
