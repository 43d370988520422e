"""Whole models on "cuda", be that the emulator or a GPU."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import infini
import numpy as np
import pytest
from graphs import Graph, assert_close, assert_fails, baseline_results
from infini import DeviceArray
from networks import NETWORKS, VOCABULARY, convolutional, transformer
from on_cuda import OnlyDlpack, kernels, load
from onnx import TensorProto

# Half types round at each of some thirty steps.
TOLERANCES = {np.float32: 1e-5, np.float16: 1e-2}


def check(outputs, proto, inputs, tolerance=1e-5):
    assert_close(
        [np.asarray(x) for x in outputs.values()], baseline_results(proto, inputs), tolerance
    )


def on_device(inputs):
    return {name: DeviceArray(array, "cuda") for name, array in inputs.items()}


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("options", [{}, {"optimize": False}, {"capture_graphs": False}], ids=str)
def test_results_as_shapes_come_and_return(network, dtype, options):
    proto, inputs_for = network(dtype)
    model = load(proto, **options)
    for size in (12, 12, 12, 1, 21, 12, 21, 21, 1, 12):
        inputs = inputs_for(size)
        check(model.run(inputs), proto, inputs, TOLERANCES[dtype])
    assert (model._core.graph_counts()[0] > 0) == options.get("capture_graphs", True)
    assert "failed" not in model.explain()


@pytest.mark.parametrize(
    ("network", "size", "families"),
    [
        (convolutional, 16, "copy cublaslt cudnn direct elementwise reduce pool softmax"),
        (transformer, 16, "cublaslt elementwise gather norm products program"),
        (transformer, 4, "cublaslt elementwise gather norm program split_keys"),
    ],
)
def test_which_kernels_run(network, size, families):
    proto, inputs_for = network()
    assert kernels(load(proto), inputs_for(size)) == {f"{name}.cuda" for name in families.split()}


@pytest.mark.parametrize("network", NETWORKS)
def test_inputs_and_outputs_on_the_device(network):
    proto, inputs_for = network()
    model = load(proto)
    assert model.device == "nvidia:0"
    runs = []
    for turn in range(8):
        inputs = inputs_for(10)
        outputs = model.run(on_device(inputs) if turn % 4 else inputs, keep_on_device=turn % 3 > 0)
        assert all(isinstance(x, DeviceArray) == (turn % 3 > 0) for x in outputs.values())
        runs.append((outputs, inputs))
    del model
    for outputs, inputs in runs:  # No later run has written over them.
        check(outputs, proto, inputs)


@pytest.mark.parametrize("form", ["written out", "with casts", "one node"])
def test_float16_attention_is_one_step_whose_scores_cannot_overflow(form):
    g = Graph(23)
    keys, values = (g.random(1, 2, 16, 64).astype(np.float16) for _ in range(2))
    inputs = {"q": keys * 35, "k": keys * 35, "v": values}
    q, k, v = (g.input(name, x.shape, x.dtype) for name, x in inputs.items())
    if form == "one node":
        y = g.Attention(q, k, v)
    else:
        scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), np.float16(0.125))
        if form == "with casts":
            y = g.MatMul(
                g.Cast(g.Softmax(g.Cast(scores, to=TensorProto.FLOAT)), to=TensorProto.FLOAT16), v
            )
        else:
            y = g.MatMul(g.Softmax(scores), v)
    model = load(g.model(y))
    assert kernels(model, inputs) == {"products.cuda"}
    assert_close(model.run(inputs)[y], values, 1e-3)  # Each query sees only its own key.


def test_outputs_on_the_device_that_no_kernel_writes(g):
    x = g.input("x", ["n", 3])
    twice = g.Neg(x)
    results = [x, g.Transpose(x), g.Shape(x), g.Identity(g.random(2)), twice, g.Identity(twice)]
    proto = g.model(*results, g.Expand(g.Slice(x, [0], [1]), [4, 3]), g.Slice(x, [0], [0]))
    inputs = {"x": np.asfortranarray(g.random(2, 3))}
    for given in (inputs, on_device(inputs)):
        outputs = load(proto).run(given, keep_on_device=True)
        assert len({x.data_ptr() for x in outputs.values()}) == len(outputs)
        check(outputs, proto, inputs)


def test_inputs_on_the_device_decide_shapes_and_branches(g):
    x = g.Reshape(g.input("x", [6]), g.input("shape", [2], np.int64))
    then, otherwise = g.inner("then"), g.inner("else")
    branches = {
        "then_branch": then.graph(then.Neg(x)),
        "else_branch": otherwise.graph(otherwise.Identity(x)),
    }
    proto = g.model(g.If(g.input("flag", [], bool), **branches), x)
    model = load(proto)
    for shape, flag in [([2, 3], True), ([3, 2], False), ([2, 3], True)]:
        inputs = {"x": g.random(6), "shape": np.array(shape), "flag": np.array(flag)}
        check(model.run(on_device(inputs), keep_on_device=True), proto, inputs)


def test_an_input_of_another_type_or_for_another_device_is_converted(linear, g):
    proto, function = linear
    x = g.random(2, 4)
    for model, given in [(load(proto), x.astype(np.float64)), (infini.load(proto), x)]:
        assert_close(model.run({"x": DeviceArray(given, "cuda")})["y"], function(x))
    wide = OnlyDlpack(DeviceArray(x.astype(np.float64), "cuda"))
    assert_fails(lambda: load(proto).run({"x": wide}), "but is float64 on nvidia:0")
    assert_close(load(proto).run({"x": OnlyDlpack(x)})["y"], function(x))
    assert isinstance(infini.load(proto).run({"x": x}, keep_on_device=True)["y"], np.ndarray)


@pytest.mark.parametrize("bad", [VOCABULARY, -VOCABULARY - 1, 2**40])
def test_an_index_out_of_range_is_reported_from_a_replay_too(bad):
    proto, inputs_for = transformer()
    model = load(proto)
    for good_runs in (0, 3):
        for _ in range(good_runs):
            inputs = inputs_for(10)
            check(model.run(inputs), proto, inputs)
        inputs = inputs_for(10)
        inputs["ids"][0, 7] = bad
        with pytest.raises(infini.Error, match=f"Gather .*index {bad} in indices is out of range"):
            model.run(inputs)


def test_bad_data_is_blamed_on_the_step_that_met_it(g):
    rows = g.Gather(np.array([[0, 0], [1, 1]]), g.input("ids", [1], np.int64))
    x = g.Unsqueeze(g.input("x", [2, 2], np.float64), [0, 1])
    proto = g.model(
        g.RoiAlign(x, np.zeros((1, 4)), g.Sub(g.ReduceMax(rows, [1], keepdims=0), np.int64(9)))
    )
    with pytest.warns(infini.FallbackWarning):
        model = infini.load(proto, "cuda")
    assert_fails(lambda: model.run({"ids": [2], "x": g.random(2, 2)}), "Gather", "index 2")


def test_an_operator_without_a_kernel_is_never_silent(g):
    proto = g.model(g.MatMul(g.input("x", [2, 2], np.float64), np.eye(2)))
    assert_fails(lambda: load(proto), "fallback is off", "float64")
    with pytest.warns(infini.FallbackWarning, match="1 of 1 steps"):
        infini.load(proto, "cuda")


@pytest.mark.parametrize("network", NETWORKS)
def test_threads_share_a_model(network):
    proto, inputs_for = network()
    model = load(proto)
    input_sets = [inputs_for(9 + turn % 2) for turn in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for outputs, inputs in zip(pool.map(model.run, input_sets), input_sets, strict=True):
            check(outputs, proto, inputs)


@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_tf32_only_on_request(g, op, tmp_path):
    shapes = [(64, 128), (128, 64)] if op == "MatMul" else [(1, 64, 12, 12), (64, 64, 3, 3)]
    proto = g.model(getattr(g, op)(g.input("x", shapes[0]), g.random(*shapes[1])))
    inputs = {"x": g.random(*shapes[0])}
    check(load(proto).run(inputs), proto, inputs, 3e-6)
    path = tmp_path / "model.onnx"
    path.write_bytes(proto.SerializeToString())
    rounded = pickle.loads(pickle.dumps(load(path, tf32=True))).run(inputs)
    check(rounded, proto, inputs, 2e-3)  # The library may decline the offer.
