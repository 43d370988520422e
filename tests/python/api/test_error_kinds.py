"""Each failure is of the kind that says whose fault it is."""

import ast
import pickle
from pathlib import Path

import infini
import numpy as np
import onnx
import pyinfinitensor.onnx
import pytest
from graphs import Graph
from infini import DeviceError, InputError, ModelError, OutOfMemoryError, UnsupportedError, ops
from onnx import TensorProto, helper

KINDS = (ModelError, UnsupportedError, InputError, DeviceError, OutOfMemoryError)
X = np.ones((2, 4), np.float32)


def proto_of(build, opset=20, shape=("n", 4), dtype=np.float32):
    g = Graph(opset)
    return g.model(build(g, g.input("x", shape, dtype)))


def load(build=lambda g, x: g.Relu(x), opset=20, shape=("n", 4), dtype=np.float32, **options):
    return infini.load(proto_of(build, opset, shape, dtype), **options)


def run(build, x):
    return load(build, shape=[None] * x.ndim, dtype=x.dtype).run({"x": x})


def with_input_type(element_type):
    proto = proto_of(lambda g, x: g.Identity(x))
    proto.graph.input[0].type.tensor_type.elem_type = element_type
    return proto


def with_short_weight():
    proto = proto_of(lambda g, x: g.Add(x, g.random(4)))
    proto.graph.initializer[0].raw_data = b"1234"
    return proto


def with_cycle():
    proto = proto_of(lambda g, x: g.Relu(g.Relu(x)))
    proto.graph.node[0].input[0] = proto.graph.node[1].output[0]
    return proto


def in_a_branch(build):
    def outer(g, x):
        body = g.inner("body")
        branch = body.graph(build(body, x))
        return g.If(g.input("flag", [], bool), then_branch=branch, else_branch=branch)

    return outer


def stub(proto):
    return pyinfinitensor.onnx.OnnxStub(proto, pyinfinitensor.backend.cpu_runtime())


CAUSES = {
    ModelError: {
        "no such file": lambda: infini.load("absent.onnx"),
        "a folder": lambda: infini.load(Path(__file__).parent),
        "no protobuf": lambda: infini.load(b"some text"),
        "no outputs": lambda: infini.load(Graph().model()),
        "a short weight": lambda: infini.load(with_short_weight()),
        "a cycle": lambda: infini.load(with_cycle()),
        "an undefined value": lambda: load(lambda g, x: g.Add(x, "nowhere")),
        "unequal shapes": lambda: load(lambda g, x: g.MatMul(x, g.random(5, 3))),
        "unequal types": lambda: load(lambda g, x: g.Add(x, np.int64(1))),
        "an attribute's type": lambda: load(lambda g, x: g.Softmax(x, axis=1.5)),
        "a fault in a branch": lambda: load(in_a_branch(lambda g, x: g.Add(x, np.int64(1)))),
        "a bad constant index": lambda: load(lambda g, x: g.Gather(g.random(3), np.int64(7))),
        "no checkpoint": lambda: infini.generate("./absent", "Hello"),
        "a cycle in a stub": lambda: stub(with_cycle()),
    },
    UnsupportedError: {
        "an operator": lambda: load(lambda g, x: g.Frobnicate(x)),
        "an operator in a branch": lambda: load(in_a_branch(lambda g, x: g.Frobnicate(x))),
        "an attribute": lambda: load(lambda g, x: g.Relu(x, sharpness=2)),
        "an input": lambda: load(lambda g, x: g.Softmax(x, x)),
        "a new opset": lambda: load(opset=1000),
        "complex": lambda: infini.load(with_input_type(TensorProto.COMPLEX64)),
        "complex numbers": lambda: infini.load(with_input_type(TensorProto.COMPLEX64)),
        "the rank": lambda: load(shape=[1] * 65),
        "an open rank": lambda: load(lambda g, x: g.Einsum(x, equation="...i->..."), shape=None),
        "an absent implementation": lambda: ops.neg(X, implementation_index=5),
        "pickling bytes": lambda: pickle.dumps(load()),
        "collectives": lambda: load(lambda g, x: g.AllReduceSum(x)).run({"x": X}),
    },
    InputError: {
        "no model": lambda: infini.load(3),
        "threads": lambda: load(threads=0),
        "weights": lambda: load(weights="int3"),
        "a misspelt device": lambda: load(device="gpu"),
        "last_position": lambda: load(last_position=["logits"]),
        "a missing input": lambda: load().run({}),
        "an unknown input": lambda: load().run({"x": X, "y": X}),
        "a shape": lambda: load().run({"x": X.T}),
        "a shape, without a run": lambda: load().check_inputs({"x": X.T}),
        "text": lambda: load().run({"x": "text"}),
        "sizes that a node refuses": lambda: run(lambda g, x: g.Add(x, g.random(3)), X),
        "an index": lambda: run(lambda g, x: g.Gather(g.random(3), x), np.array([3])),
        "a zero divisor": lambda: run(lambda g, x: g.Div(x, x), np.array([0])),
        "a tie": lambda: load().state({"y": "x"}),
        "an eager shape": lambda: ops.add(X, X.T),
        "an eager type": lambda: ops.add(X, X.astype(np.int32)),
        "an eager keyword": lambda: ops.add(X, X, gamma=1),
        "a temperature": lambda: infini.generate(".", "Hello", temperature=-1),
        "a stub's shapes": lambda: stub(proto_of(lambda g, x: g.Relu(x))).set_input([]),
    },
    DeviceError: {
        "a model": lambda: load(device="cpu:1"),
        "an array": lambda: infini.DeviceArray(X, "cambricon:999"),
    },
    OutOfMemoryError: {
        "at load": lambda: load(lambda g, x: g.ConstantOfShape(np.array([2**30, 2**30]))),
        "in a run": lambda: run(lambda g, x: g.ConstantOfShape(x), np.array([2**30, 2**30])),
        "a conversion": lambda: load().run({"x": np.broadcast_to(1.0, (2**55, 4))}),
        "an array": lambda: infini.DeviceArray.empty([2**60], "uint8", "cpu"),
    },
}


@pytest.mark.parametrize(
    ("kind", "action"),
    [
        pytest.param(kind, action, id=f"{kind.__name__}: {cause}")
        for kind, causes in CAUSES.items()
        for cause, action in causes.items()
    ],
)
def test_a_failure_has_one_kind(kind, action):
    with pytest.raises(infini.Error) as raised:
        action()
    assert [each for each in KINDS if isinstance(raised.value, each)] == [kind], raised.value


def test_missing_external_data_is_the_models_fault(tmp_path):
    path = tmp_path / "model.onnx"
    proto = proto_of(lambda g, x: g.MatMul(x, g.random(4, 300)))
    onnx.save(proto, path, save_as_external_data=True, location="data")
    (tmp_path / "data").unlink()
    with pytest.raises(ModelError, match="it is missing"):
        infini.load(path)


def test_a_map_is_unsupported():
    proto = proto_of(lambda g, x: g.Identity(x))
    values = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    proto.graph.input[0].type.CopyFrom(helper.make_map_type_proto(TensorProto.INT64, values))
    with pytest.raises(UnsupportedError, match="map"):
        infini.load(proto)


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_survives_pickling(kind):
    error = kind("the cause")
    error.vendor_code = 7
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.vendor_code) == (kind, "the cause", 7)
    assert isinstance(copy, RuntimeError)
    assert isinstance(copy, MemoryError) == (kind is OutOfMemoryError)


def test_no_python_source_makes_an_error_without_a_kind():
    calls = [
        (f"{path}:{node.lineno}", ast.unparse(node.func))
        for path in (Path(__file__).parents[3] / "python").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
    ]
    assert "InputError" in {name for _, name in calls}
    assert [place for place, name in calls if name.rpartition(".")[2] in ("Error", "Fail")] == []
