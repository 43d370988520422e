"""Each script runs on ONNX Runtime and on our module, and must see the same."""

import queue

import infini
import infini.onnxruntime as ours
import numpy as np
import onnx
import onnxruntime as theirs
import pytest
from graphs import assert_close, assert_fails
from infini.onnxruntime.capi import onnxruntime_pybind11_state as errors
from onnx import TensorProto, helper

CPU = "CPUExecutionProvider"


@pytest.fixture
def proto(g):
    x, ids = g.input("x", ["batch", 4]), g.input("ids", [None], np.int64)
    g.constant(np.float32([2]), g.input("gain", [1]))
    y = g.Mul(g.MatMul(x, g.random(4, 3)), "gain")
    results = y, g.Cast(ids, to=TensorProto.DOUBLE), g.SplitToSequence(y), g.NonZero(ids)
    model = g.model(*results)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, 1, ["batch", 3]))
    model.graph.output[1].CopyFrom(helper.make_tensor_value_info(results[1], 11, [None]))
    model.graph.output[2].CopyFrom(helper.make_tensor_sequence_value_info(results[2], 1, None))
    model.graph.output[3].CopyFrom(helper.make_tensor_value_info(results[3], 7, [1, "found"]))
    model.producer_name, model.domain, model.model_version = "a test", "org.example", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph, é"
    helper.set_model_props(model, {"names": "{0: 'cat'}", "stride": "32"})
    return model


@pytest.fixture
def data(proto):
    return proto.SerializeToString()


@pytest.fixture
def feed(g):
    return {"x": g.random(2, 4), "ids": np.array([3, 0, 5])}


def test_what_a_session_says_of_its_model(data):
    def described(ort):
        session = ort.InferenceSession(data, providers=[CPU])
        lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        meta = session.get_modelmeta()
        return (
            [[(arg.name, arg.type, arg.shape) for arg in listed] for listed in lists],
            {name: getattr(meta, name) for name in ours.ModelMetadata.__dataclass_fields__},
            session.get_providers(),
            session.get_provider_options(),
            ort.get_device(),
        )

    assert described(ours) == described(theirs)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "bfloat16", "float8_e5m2"])
def test_the_names_of_types(g, dtype):
    data = g.model(g.Shape(g.input("x", [], dtype))).SerializeToString()
    assert len({ort.InferenceSession(data).get_inputs()[0].type for ort in (ours, theirs)}) == 1


def test_runs(proto, feed, tmp_path):
    onnx.save(proto, tmp_path / "model.onnx")
    names = [output.name for output in proto.graph.output]

    def results(ort):
        session = ort.InferenceSession(tmp_path / "model.onnx")
        return [
            session.run(None, feed),
            session.run([], {**feed, "gain": np.float32([5])}),
            session.run(output_names=names[::-2], input_feed=feed, run_options=ort.RunOptions()),
            session.run((name for name in names[:2]), feed),
            session.run(names[:1], {"x": feed["x"].tolist(), "ids": [1]}),
        ]

    assert_close(results(ours), results(theirs))


def test_every_plain_option_of_onnx_runtime_is_accepted(data):
    for kind in ("SessionOptions", "RunOptions"):
        real, own = getattr(theirs, kind)(), getattr(ours, kind)()
        for name, member in vars(type(real)).items():
            if isinstance(member, property) and name != "training_mode":
                default = getattr(real, name)
                assert getattr(own, name) == getattr(default, "value", default), name
    for kind in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"):
        assert getattr(ours, kind).__members__.keys() == getattr(theirs, kind).__members__.keys()

    options = ours.SessionOptions()
    options.intra_op_num_threads, options.execution_mode = 1, ours.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    options.add_session_config_entry("session.set_denormal_as_zero", "0")
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "1"
    assert ours.InferenceSession(data, options).model.threads == 1
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_the_optimization_level_is_obeyed(linear):
    options, counts = ours.SessionOptions(), []
    for level in ("ORT_ENABLE_BASIC", "ORT_DISABLE_ALL"):
        options.graph_optimization_level = ours.GraphOptimizationLevel[level]
        counts.append(
            len(ours.InferenceSession(linear[0].SerializeToString(), options).model.steps())
        )
    assert counts == [1, 3]


def test_what_would_change_results_is_refused_by_name(data):
    options = ours.SessionOptions()
    for key in ("session.set_denormal_as_zero", "optimization.enable_gelu_approximation", "new"):
        with pytest.raises(errors.InvalidArgument, match=key):
            options.add_session_config_entry(key, "1")
    with pytest.raises(errors.InvalidArgument, match="register_custom_ops_library"):
        options.register_custom_ops_library("name")
    assert_fails(lambda: ours.set_seed(1), "set_seed")
    assert_fails(lambda: ours.InferenceSession(data, None, [CPU], [None]), "one dict")
    options.enable_profiling = True
    with pytest.warns(UserWarning, match="enable_profiling"):
        assert ours.InferenceSession(data, options).end_profiling() == ""


def test_what_onnx_runtime_passes_over_is_accepted(data):
    for ort in (ours, theirs):
        options = ort.SessionOptions()
        options.add_session_config_entry("session.use_ort_model_bytes_directly", "1")
        session = ort.InferenceSession(data, options, [(CPU, {"odd": "1"})], odd=1)
        assert len({options, *session.get_inputs()}) == 3


def test_an_optional_input_keeps_its_place(g):
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, [2])
    g.inputs.append(helper.make_value_info("maybe", helper.make_optional_type_proto(tensor)))
    data = g.model(g.OptionalHasElement("maybe"), g.input("x", [2])).SerializeToString()
    for ort in (ours, theirs):
        assert [arg.name for arg in ort.InferenceSession(data).get_inputs()] == ["maybe", "x"]


def test_an_absent_provider_is_passed_over_with_a_warning(data):
    assert ours.get_available_providers()[-1] == CPU
    with pytest.warns(infini.FallbackWarning, match="CoreMLExecutionProvider is not available"):
        session = ours.InferenceSession(data, providers=["CoreMLExecutionProvider"])
    assert session.get_providers() == [CPU]


def test_failures_have_onnx_runtimes_classes(data, feed):
    session, stopped = ours.InferenceSession(data), ours.RunOptions(terminate=True)
    for kind, text, action in [
        (errors.NoSuchFile, "absent.onnx", lambda: ours.InferenceSession("absent.onnx")),
        (errors.InvalidProtobuf, "cannot load", lambda: ours.InferenceSession(b"text")),
        (errors.InvalidArgument, "sess_options", lambda: ours.InferenceSession(data, ["CPU"])),
        (errors.InvalidArgument, "odd", lambda: session.run(["odd"], feed)),
        (errors.InvalidArgument, "odd", lambda: session.run(None, {**feed, "odd": 1})),
        (errors.InvalidArgument, '"x" must be', lambda: session.run(None, {**feed, "x": [1]})),
        (ValueError, '"ids" is missing', lambda: session.run(None, {"x": feed["x"]})),
        (errors.Fail, "terminate", lambda: session.run(None, feed, stopped)),
    ]:
        with pytest.raises(kind, match=text):
            action()


def test_a_fail_keeps_its_kind(g):
    def session(output):
        return ours.InferenceSession(g.model(output).SerializeToString())

    lookup = session(g.Gather(g.random(3), g.input("ids", [1], np.int64)))
    for kind, action in [
        (infini.InputError, lambda: lookup.run(None, {"ids": np.array([3])})),
        (infini.ModelError, lambda: ours.InferenceSession(b"text")),
        (infini.UnsupportedError, lambda: session(g.Frobnicate("ids"))),
    ]:
        with pytest.raises(errors.Fail) as raised:
            action()
        assert isinstance(raised.value, kind)
        assert not isinstance(raised.value, errors.InvalidArgument)


def test_added_initializers(linear, linear_path, g):
    x, weight = g.random(2, 4), g.random(4, 3)
    results = []
    for ort in (ours, theirs):
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(weight)
        options.add_initializer("c0", value)
        results.append(ort.InferenceSession(linear_path, options).run(None, {"x": x}))
    assert_close(*results)
    options = ours.SessionOptions()
    options.add_external_initializers(["c0"], [ours.OrtValue.ortvalue_from_numpy(x)])
    assert_fails(lambda: ours.InferenceSession(linear_path, options), 'no initializer "c0" of')


def test_run_async(data, feed):
    session, calls = ours.InferenceSession(data), queue.Queue()
    for tag, given in [("good", feed), ("bad", {})]:
        session.run_async(None, given, lambda *arguments: calls.put(arguments), tag)
    outputs, tag, error = calls.get(timeout=60)
    assert (tag, error) == ("good", "")
    assert_close(outputs, theirs.InferenceSession(data).run(None, feed))
    outputs, tag, error = calls.get(timeout=60)
    assert (outputs, tag) == ([], "bad")
    assert '"x" is missing' in error


def test_it_has_the_options_and_exceptions_of_the_release_that_it_names():
    def settings(options):
        names = [name for name in dir(options) if not name.startswith("_")]
        values = {name: getattr(options, name) for name in names}
        return {
            name: getattr(value, "value", value)
            for name, value in values.items()
            if not callable(value)
        }

    assert ours.__version__.split(".")[:2] == theirs.__version__.split(".")[:2]
    for name in ("SessionOptions", "RunOptions"):
        assert settings(getattr(ours, name)()) == settings(getattr(theirs, name)())
    for name in ("ExecutionMode", "ExecutionOrder", "GraphOptimizationLevel"):
        members = getattr(theirs, name).__members__
        assert getattr(ours, name).__members__ == {key: int(each) for key, each in members.items()}
    for name, value in vars(theirs.capi.onnxruntime_pybind11_state).items():
        if isinstance(value, type) and issubclass(value, Exception):
            assert issubclass(vars(errors)[name], infini.Error)
