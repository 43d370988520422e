"""pyinfinitensor's OnnxStub. What it exports must give the same results in ONNX Runtime."""

import numpy as np
import onnx
import pytest
from graphs import Graph, assert_close, assert_fails, baseline_results
from pyinfinitensor import _proto
from pyinfinitensor.onnx import OnnxStub, backend, from_onnx


@pytest.fixture
def runtime(device):
    return backend.Runtime(device)


def run(stub, **inputs):
    stub.set_input([inputs[name].shape for name in stub.inputs])
    for name, array in inputs.items():
        stub.inputs[name].copyin_numpy(array)
    stub.run()
    return [tensor.copyout_numpy() for tensor in stub.outputs.values()]


def run_and_export(stub, tolerance=1e-5, **inputs):
    results = run(stub, **inputs)
    exported = stub.to_onnx("exported")
    onnx.checker.check_model(exported, full_check=True)
    assert_close(results, baseline_results(exported, inputs), tolerance)
    return results


def test_the_usual_flow(linear, runtime, g):
    proto, function = linear
    before = proto.SerializeToString()
    stub = OnnxStub(proto, runtime)
    stub.init()
    stub.optimize()
    assert (stub.getShape("x"), stub.getShape("y")) == ([1, 4], [1, 3])
    assert [op.op_type().id().name for op in stub.handler.operators()] == ["MatMul", "Add", "Relu"]
    assert stub.tensor_node_map["y"] == "n2"
    assert stub.initializer[stub.tensors["c0"].fuid()] == proto.graph.initializer[0]
    for batch in (1, 5, 0, 2):
        stub.set_input([[batch, 4]])
        assert stub.getShape("y") == stub.getShape("n0_0") == [batch, 3]
        x = g.random(batch, 4)
        assert_close(run_and_export(stub, x=x), [function(x)])
    stub.run_with_cudagraph()
    assert stub.get_perf_time() > 0
    stub.trim_memory()
    assert_close(stub.outputs["y"].copyout_numpy(), function(x))
    assert proto.SerializeToString() == before

    inputs, outputs, handler = from_onnx(proto, runtime)
    inputs["x"].copyin_numpy(x[:1])
    handler.run()
    assert_close(outputs["y"].copyout_numpy(), function(x[:1]))


def test_a_fixed_size_may_change_at_the_cost_of_one_load(g, runtime):
    weight = g.random(2, 2)
    stub = OnnxStub(g.model(g.MatMul(g.input("x", [1, 2]), weight)), runtime)
    models = set()
    for batch in (2, 3, 4):
        x = g.random(batch, 2)
        assert_close(run_and_export(stub, x=x), [x @ weight])
        models.add(stub.handler._loaded.model)
    assert len(models) == 1

    with pytest.raises(ValueError, match="expected 1, got 0"):
        stub.set_input([])
    assert_fails(lambda: stub.set_input([[4, 3]]), "MatMul", "inner sizes")
    stub.run()
    assert_close(next(iter(stub.outputs.values())).copyout_numpy(), x @ weight)


def test_a_weight_may_be_replaced(linear, runtime, g):
    stub, x, weight = OnnxStub(linear[0], runtime), g.random(2, 4), g.random(4, 3)
    stub.tensors["c0"].copyin_numpy(weight)
    assert_close(run_and_export(stub, x=x), [np.maximum(x @ weight + 1, 0)])


def test_weights_too_large_for_protobuf_go_through_a_file(runtime, g, monkeypatch):
    monkeypatch.setattr(_proto, "MAX_INLINE_BYTES", 0)
    x, weight = g.random(1, 40), g.random(40, 40)
    stub = OnnxStub(g.model(g.MatMul(g.input("x", [1, 40]), weight)), runtime)
    assert_close(run_and_export(stub, x=x), [x @ weight])


def test_unsorted_nodes_bodies_and_sizes_that_depend_on_data(g, runtime):
    x = g.Relu(g.input("x", ["n"]))
    then, otherwise = g.inner("then"), g.inner("else")
    branches = {
        "then_branch": then.graph(then.Neg(x)),
        "else_branch": otherwise.graph(otherwise.Abs(x)),
    }
    proto = g.model(g.NonZero(x), g.If(g.input("flag", [], bool), **branches), "x")
    inputs = {"x": np.float32([1, -1, 2]), "flag": np.array(True)}
    expected = baseline_results(proto, inputs)
    proto.graph.node.reverse()
    stub = OnnxStub(proto, runtime)
    assert_close(run(stub, **inputs), expected)
    assert [tensor.shape() for tensor in stub.outputs.values()] == [[1, 2], [3], [3]]
    assert_close(run_and_export(stub, **inputs), expected)


@pytest.mark.parametrize("opset", [13, 17, 21])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
def test_its_own_nodes_are_exported_as_standard_ones(runtime, opset, dtype, tolerance):
    g = Graph(opset)
    normal = g.RMSNorm(g.Silu(g.input("x", [1, "n", 128], dtype)), g.random(128).astype(dtype))
    stub = OnnxStub(g.model(g.RoPE(g.input("at", [1, "n"], np.int32), normal)), runtime)
    x = g.random(1, 3, 128).astype(dtype)
    (y,) = run_and_export(stub, tolerance, x=x, at=np.int32([[0, 1, 7]]))
    assert_close(y[0, 0], stub.tensors[normal].copyout_numpy()[0, 0], tolerance)  # No turn at 0.


def test_attention_keeps_its_caches_from_run_to_run(g, runtime):
    caches = [g.input(name, [1, 2, 4, 8]) for name in ("keys", "values")]
    token = [g.input(name, [1, 2, 1, 8]) for name in "qkv"]
    stub = OnnxStub(
        g.model(g.AttentionKVCache(*caches, *token, g.input("at", [1, 1], np.int32))), runtime
    )
    for name in caches:
        stub.inputs[name].copyin_numpy(np.full((1, 2, 4, 8), np.nan, np.float32))
    q, k, v = g.random(3, 1, 2, 4, 8)
    for at in range(4):
        inputs = {name: stub.inputs[name].copyout_numpy() for name in caches}
        inputs |= {name: x[:, :, at : at + 1] for name, x in zip("qkv", (q, k, v), strict=True)}
        weights = np.exp(inputs["q"] @ k[:, :, : at + 1].swapaxes(2, 3) / np.float32(8**0.5))
        expected = weights / weights.sum(-1, keepdims=True) @ v[:, :, : at + 1]
        earlier = stub.clone_KV(stub.inputs["keys"])
        assert_close(run_and_export(stub, **inputs, at=np.int32([[at]])), [expected])
        np.testing.assert_equal(earlier.copyout_numpy(), inputs["keys"])
    assert_close([stub.inputs[name].copyout_numpy() for name in caches], [k, v])
    for at in (4, -1):
        stub.inputs["at"].copyin_int32([at])
        assert_fails(stub.run, "out of range")
    assert_fails(lambda: stub.handler._own(earlier), "its own graph")


def test_caches_that_are_weights_stay_weights(g, runtime):
    caches = [g.constant(cache) for cache in g.random(2, 1, 2, 4, 8)]
    token = [g.input(name, [1, 2, 1, 8]) for name in "qkv"]
    stub = OnnxStub(g.model(g.AttentionKVCache(*caches, *token, np.int32([[2]]))), runtime)
    inputs = dict(zip("qkv", g.random(3, 1, 2, 1, 8), strict=True))
    run_and_export(stub, **inputs)
    keys = onnx.numpy_helper.to_array(stub.initializer[stub.tensors[caches[0]].fuid()])
    assert_close(keys[:, :, 2:3], inputs["k"])


def test_a_model_that_cannot_run_at_size_one_is_exported_whole(g, runtime):
    middle = g.Conv(g.input("x", ["n", 1, "h", "w"]), g.random(2, 1, 3, 3))
    proto = g.model(y := g.Relu(middle))
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(y, 1, ["n", 2, "p", "q"]))
    proto.doc_string, proto.model_version = "a text", 3
    stub = OnnxStub(proto, runtime)
    assert stub.outputs[y].dtype() == stub.tensors[middle].dtype() == 1
    exported = stub.to_onnx("test")
    assert (exported.graph.input, exported.graph.output) == (proto.graph.input, proto.graph.output)
    assert (exported.doc_string, exported.model_version) == ("a text", 3)


def test_functions_follow_a_raised_opset(runtime):
    g = Graph(13)
    body = [onnx.helper.make_node("Relu", ["a"], ["b"])]
    opsets = [onnx.helper.make_opsetid("", 13)]
    function = onnx.helper.make_function("local", "F", ["a"], ["b"], body, opsets)
    y = g.F(g.RMSNorm(g.input("x", [2, 4]), g.random(4)), domain="local")
    run_and_export(OnnxStub(g.model(y, functions=[function]), runtime), x=g.random(2, 4))


def test_no_node_is_added_that_its_opset_lacks(runtime):
    g = Graph(18)
    stub = OnnxStub(g.model(g.Neg(g.input("x", [1, 1, 4, 4]))), runtime)
    x, handler = stub.inputs["x"], stub.handler
    assert_fails(lambda: handler.gelu(x, None), "Gelu needs a later opset")
    assert_fails(lambda: handler.avgPool(x, None, 2, 2, 2, 2, 0, 0, 1, 1, 0), "later opset")


def test_a_value_between_operators_is_that_of_the_run_or_an_error(g, runtime):
    found = g.NonZero(g.input("x", [4]))
    stub = OnnxStub(g.model(g.Neg(found)), runtime)
    assert stub.getShape(found) == [1, 1]
    run(stub, x=np.float32([1, 0, 2, 3]))
    assert stub.getShape(found) == [1, 3]

    noise = g.RandomUniformLike("x")
    stub = OnnxStub(g.model(g.Neg(noise)), runtime)
    stub.run()
    assert_fails(stub.tensors[noise].copyout_numpy, "set_output")


def test_what_cannot_run_is_refused_by_name(g):
    proto = g.model(g.Frobnicate(g.input("x", [2])))
    assert_fails(lambda: OnnxStub(proto, backend.cpu_runtime()), "Frobnicate")


def test_a_broken_graph_is_explained(g):
    runtime = backend.cpu_runtime()
    assert_fails(lambda: OnnxStub("model.onnx", runtime), "onnx.load")
    with pytest.raises(ValueError, match='"n0" reads "n1_0", which nothing defines'):
        OnnxStub(g.model(g.Neg("n1_0")), runtime)
    with pytest.raises(ValueError, match=r"cycle.*n0.*n1_0.*n1.*n0_0"):
        OnnxStub(g.model(g.Neg("n0_0")), runtime)


def test_the_runtime_counts_graphs(linear, runtime, device):
    stub = OnnxStub(linear[0], runtime)
    for _ in range(3):
        stub.run_with_cudagraph()
    assert (
        runtime.cuda_graph_cache_size() == runtime.cuda_graph_capture_count() <= (device != "cpu")
    )
    runtime.clear_cuda_graph_cache()
    assert runtime.cuda_graph_cache_size() == 0
