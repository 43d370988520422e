"""The execution provider, inside the real ONNX Runtime."""

import concurrent.futures
import json
import subprocess
import sys
from pathlib import Path

import infini.onnxruntime
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import assert_close, baseline_results

NAME = "InfiniExecutionProvider"


@pytest.fixture(scope="module", autouse=True)
def registered():
    onnxruntime.register_execution_provider_library(NAME, infini.onnxruntime.provider_library())


def session_of(model, options=None, **settings):
    options = options or onnxruntime.SessionOptions()
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, {"threads": "2", **settings})
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, enable_fallback=False)


@pytest.fixture
def check(tmp_path):
    def check(proto, *input_sets, source=None):
        """Gives what the first run ran, in order: "ours", or an operator of ONNX Runtime's."""
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        session = session_of(source or proto, options)
        session.run(None, input_sets[0])
        events = json.loads(Path(session.end_profiling()).read_text())
        for inputs in input_sets:
            assert_close(session.run(None, inputs), baseline_results(proto, inputs))
        ran = [event["args"] for event in events if event["cat"] == "Node"]
        return ["ours" if each["provider"] == NAME else each["op_name"] for each in ran]

    return check


def lacking(g, x):
    """An operator that ONNX Runtime has, and Infini has not."""
    return g.Unique(x, domain="com.microsoft", outputs=3)[0]


def test_a_whole_network_is_one_node(check, g):
    x = g.input("x", ["n", 3, "height", "width"])
    y = g.Relu(g.Conv(x, g.random(8, 3, 3, 3), g.random(8), pads=[1] * 4))
    y = g.Gemm(g.Flatten(g.GlobalAveragePool(g.Add(y, g.Sigmoid(y)))), g.random(8, 5))
    sizes = [(1, 3, 9, 9), (4, 3, 5, 12), (0, 3, 4, 4)]
    proto = g.model(g.Softmax(y), g.NonZero(g.Relu(y)), y)
    assert check(proto, *({x: g.random(*shape)} for shape in sizes)) == ["ours"]


def test_an_operator_that_we_lack_splits_the_graph_once(check, g):
    x = g.input("x", ["n"])
    rounded = g.Round(g.Mul(x, 2.0))
    beside = g.Exp(g.Neg(x))
    y = g.Add(g.ReduceSum(g.Abs(lacking(g, rounded))), g.Mul(beside, rounded))
    assert check(g.model(y), {x: g.random(30)}, {x: g.random(3)}) == ["ours", "Unique", "ours"]


def test_a_weight_stays_with_its_reader(check, g):
    x = g.input("x", [200])
    codes = g.rng.integers(-8, 8, (200, 96)).astype(ml_dtypes.int4)
    g.opset = 21
    weight = g.DequantizeLinear(codes, np.float32(0.1))
    proto = g.model(g.MatMul(g.Reshape(lacking(g, x), np.array([1, 200])), weight))
    assert check(proto, {x: g.random(200)}) == ["Unique", "ours"]


def test_the_bodies_of_branches_and_loops(check, g):
    x, weight = g.input("x", ["n", 40]), g.constant(g.random(40, 40) / 6)
    yes, no, body = g.inner("yes"), g.inner("no"), g.inner("body")
    branches = {
        "then_branch": yes.graph(yes.Relu(yes.MatMul(x, weight))),
        "else_branch": no.graph(no.Sub(no.Neg(x), no.random(40))),
    }
    chosen = g.If(g.Greater(g.ReduceSum(x, keepdims=0), 0.0), **branches)
    names = body.input("i", [], np.int64), body.input("go", [], bool), body.input("h", ["n", 40])
    step = body.graph(body.Identity(names[1]), body.Tanh(body.MatMul(names[2], weight)))
    proto = g.model(g.MatMul(g.Loop(np.array(2), "", chosen, body=step), weight))
    ran = check(proto, *({x: g.random(3, 40) + shift} for shift in (1, -1)))
    assert [name for name in ran if name != "ours"] == ["If", "Loop"]
    assert ran.count("ours") == 5


def test_a_body_that_onnx_runtime_copies(check, g):
    x, body = g.input("x", [3, 4]), g.inner("body")
    mapped = body.graph(body.Neg(body.input("element", [1, 4])))
    mapped.output[0].type.CopyFrom(mapped.input[0].type)
    proto = g.model(g.SequenceMap(g.SplitToSequence(x), body=mapped))
    assert "ours" in check(proto, {x: g.random(3, 4)})


def test_strings_and_sequences_stay_with_onnx_runtime(check, g):
    text = g.input("text", ["n"], object)
    numbers = g.Sqrt(g.Cast(text, to=onnx.TensorProto.FLOAT))
    proto = g.model(g.SplitToSequence(numbers))
    assert check(proto, {text: np.array(["4", "9"], object)}) == ["Cast", "ours", "SplitToSequence"]


def test_external_data_and_an_initializer_that_may_be_replaced(check, g, tmp_path):
    x, gain = g.input("x", [2, 64]), g.constant(np.float32([2]), g.input("gain", [1]))
    proto = g.model(g.Mul(g.MatMul(x, g.random(64, 64)), gain))
    copy = onnx.load_from_string(proto.SerializeToString())
    onnx.save(copy, tmp_path / "model.onnx", save_as_external_data=True)
    inputs = {x: g.random(2, 64)}
    sets = inputs, {**inputs, gain: np.float32([5])}
    assert check(proto, *sets, source=tmp_path / "model.onnx") == ["ours"]


def test_a_bound_output_may_be_an_input(g):
    x = g.input("x", [48, 48])
    y = g.MatMul(x, x)
    session, array = session_of(g.model(y)), g.random(48, 48)
    expected, value = array @ array, onnxruntime.OrtValue.ortvalue_from_numpy(array)
    binding = session.io_binding()
    binding.bind_ortvalue_input(x, value)
    binding.bind_ortvalue_output(y, value)
    session.run_with_iobinding(binding)
    assert_close(array, expected)


def test_concurrent_runs(linear, g):
    session, arrays = session_of(linear[0]), [g.random(rows, 4) for rows in range(1, 60)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: session.run(None, {"x": x})[0], arrays))
    assert_close(results, [*map(linear[1], arrays)])


def test_errors(linear, g):
    for settings, message in [
        ({"threads": "0"}, "threads must be"),
        ({"precision": "low"}, "precision"),
        ({"odd": "1"}, 'no option "odd"'),
    ]:
        with pytest.raises(Exception, match=message):
            session_of(linear[0], **settings)
    session = session_of(g.model(g.Gather(g.random(3), g.input("ids", [1], np.int64))))
    with pytest.raises(Exception, match=r'Gather \(node "n0"\)'):
        session.run(None, {"ids": np.array([3])})
    assert session.run(None, {"ids": np.array([2])})[0].shape == (1,)


def test_the_library_can_be_unloaded(linear_path):
    code = """if True:
        import sys, numpy, onnxruntime
        name, library, model = sys.argv[1:]
        for _ in range(2):
            onnxruntime.register_execution_provider_library(name, library)
            session = onnxruntime.InferenceSession(model, providers=[(name, {"threads": "2"})])
            assert session.get_providers()[0] == name
            session.run(None, {"x": numpy.ones((100_000, 4), numpy.float32)})
            del session
            onnxruntime.unregister_execution_provider_library(name)
    """
    library = infini.onnxruntime.provider_library()
    subprocess.run([sys.executable, "-c", code, NAME, library, linear_path], check=True)


@pytest.mark.parametrize("size", [4, 300])
def test_a_weight_that_the_options_replace_is_not_read_from_the_file(g, size):
    x = g.input("x", [size])
    proto = g.model(g.Neg(g.Add(g.Mul(x, g.random(size)), np.full(size, 2, np.float32))))
    replacement, inputs = g.random(size), {x: g.random(size)}
    value = onnxruntime.OrtValue.ortvalue_from_numpy(replacement)
    options = onnxruntime.SessionOptions()
    options.add_initializer(proto.graph.node[0].input[1], value)
    assert_close(session_of(proto, options).run(None, inputs), [-(inputs[x] * replacement + 2)])


LOOP = "(float[1] x, int64 n, bool c) => (float[m] y) {y = Loop(n, c, x) <body = %s>}"
BODY = "b(int64 i, bool go, float[1] v) => (bool again, float[k] next) {%s}"


@pytest.mark.parametrize(
    "graph",
    [
        LOOP % (BODY % "again = Identity(go) next = Concat<axis = 0>(v, x)"),
        LOOP % (BODY % "next = Add(v, x) small = Less(v, next) again = And(go, small)"),
        """(float[m] x, int64 n, bool c) => (float[m] y) <float[7] b, int64 first = {0}> {
            list = SequenceConstruct(x) b = SequenceAt(list, first) y = Neg(b)}""",
    ],
    ids=["growing", "condition", "stale"],
)
def test_a_shape_that_is_only_a_hint_may_be_wrong(check, graph):
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> net {graph}')
    inputs = {"x": np.ones(1, np.float32), "n": np.array(3), "c": np.array(True)}
    assert "ours" in check(proto, inputs)
