"""What only the simulated SDK can show: which calls are made, and what happens when they fail."""

import contextlib
import ctypes
import gc
import itertools
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import infini
import numpy as np
import pytest
import tiny_llama
from graphs import assert_close, assert_fails, baseline_results
from infini import DeviceArray, ops
from infini.cli.text_models import import_transformers
from networks import NETWORKS, convolutional, transformer
from on_cuda import OnlyDlpack, kernels, load

COUNTERS = "allocation capture download launch replay upload wait".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def sdk():
    library = ctypes.CDLL(infini._core.device_status("cuda")[3])
    assert library.cudaSetDevice(0) == 0
    return library


@pytest.fixture
def calls(sdk):
    """How often an action makes each call that it makes at all."""

    def calls(action):
        names = [*COUNTERS, "pageable copy"]
        before = [sdk.sim_count(name.encode()) for name in names]
        action()
        made = {n: sdk.sim_count(n.encode()) - old for n, old in zip(names, before, strict=True)}
        return {name: count for name, count in made.items() if count}

    return calls


def live_objects(sdk):
    gc.collect()
    assert sdk.cudaDeviceSynchronize() == 0  # A release may still be queued.
    return sdk.sim_count(b"live objects")


@pytest.mark.parametrize(
    ("network", "copies"),
    [(convolutional, {"upload": 1, "download": 2}), (transformer, {"upload": 2, "download": 1})],
)
def test_a_warm_run_is_one_replay_and_one_wait(calls, network, copies):
    proto, inputs_for = network()
    model = load(proto)
    first, second, third = (calls(lambda: model.run(inputs_for(12))) for _ in range(3))
    assert first.keys() == {"allocation", "launch", "wait", *copies}
    assert first["wait"] == second["capture"] == 1
    assert third == {"replay": 1, "wait": 1, **copies}

    plain = load(proto, capture_graphs=False)
    assert all("capture" not in calls(lambda: plain.run(inputs_for(12))) for _ in range(3))


@pytest.mark.parametrize("network", NETWORKS)
def test_nothing_crosses_when_inputs_and_outputs_stay_on_the_device(calls, network):
    proto, inputs_for = network()
    model = load(proto)
    inputs = {name: DeviceArray(array, "cuda") for name, array in inputs_for(12).items()}
    first, _, made = (calls(lambda: model.run(inputs, keep_on_device=True)) for _ in range(3))
    assert made.keys() == {"allocation", "launch", "replay", "wait"}
    assert made["allocation"] == len(model.outputs)
    assert made["launch"] < first["launch"] / 2  # Only steps that use those tensors.
    assert made["wait"] == 1


@pytest.mark.parametrize(("rows", "uploads"), [(3, 1), (100_000, 2)])
def test_the_views_of_a_small_input_share_one_upload(calls, g, rows, uploads):
    x = g.input("x", [rows, 4])
    first, second, third = (g.Slice(x, np.int64([row]), np.int64([row + 1])) for row in range(3))
    y = g.Sub(first, second)
    model = load(g.model(y, third))
    inputs = {"x": g.random(rows, 4)}
    *_, made = (calls(lambda: model.run(inputs)) for _ in range(3))
    assert made == {"replay": 1, "wait": 1, "upload": uploads, "download": 1}
    outputs = model.run(inputs)
    assert_close(outputs[y], inputs["x"][0:1] - inputs["x"][1:2])
    assert_close(outputs[third], inputs["x"][2:3])


@pytest.mark.parametrize("options", [{"temperature": 0}, {"top_p": 0.9, "seed": 0}], ids=str)
def test_a_decoded_token_is_one_replay_and_one_copy_each_way(calls, tmp_path, options):
    import_transformers()
    tiny_llama.write_safetensors(tmp_path, np.float16)
    model = infini.load_text_model(tmp_path, device="cuda")
    generations = [infini.generate(model, "abc", chat=False, **options) for _ in range(4)]
    answers = [each._answer for each in generations]

    def step():
        for answer in answers:
            answer.pieces.clear()
        model._backend.step(answers)

    for _ in range(3):  # The prefill, and then the second of its shapes is captured.
        step()
    for count in (4, 3):  # They share a bucket.
        for answer in answers[count:]:
            answer.cancel()
        assert calls(step) == {"replay": 1, "wait": 1, "upload": 1, "download": 1}


def test_shapes_that_come_once_evict_no_graph(calls):
    proto, inputs_for = transformer()
    model = load(proto)
    for size in (40, 40, *range(1, 20)):
        model.run(inputs_for(size))
    assert "launch" not in calls(lambda: model.run(inputs_for(40)))


def test_two_states_do_not_share_their_graphs(calls):
    graph = infini.GraphBuilder(device="cuda", fallback=False)
    cache, x = graph.input("cache", "float32", [None, 1, 2]), graph.input("x", "float32", [1, 2])
    updated = graph.apply("write_cache", cache, x, np.array([0]))
    model = graph.build({"new": updated, "y": graph.apply("reduce_sum", updated)})
    states = [model.state({"new": "cache"}) for _ in range(2)]
    for state in states:
        state.allocate("cache", [2, 1, 2])
    for turn in range(8):
        inputs = {"x": np.full((1, 2), turn, np.float32)}
        assert states[turn % 2].run(inputs)["y"].item() == 2 * turn
    assert [state.read("cache").max() for state in states] == [6, 7]
    assert "launch" not in calls(lambda: states[0].run(inputs))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("fastest", "images"), [("fast_channels_first", 2), ("fast_implicit_gemm", 4)]
)
def test_a_convolution_takes_the_fastest_method(calls, monkeypatch, g, dtype, fastest, images):
    """A slow one is ten more launches."""
    monkeypatch.setenv("INFINI_SIM_FAULT", fastest)
    x, weight, bias = (
        g.random(*shape).astype(dtype) for shape in [(images, 9, 8, 8), (10, 9, 3, 3), (10,)]
    )
    proto = g.model(g.Relu(g.Conv(g.input("x", x.shape, dtype), weight, bias, pads=[0, 0, 1, 1])))
    first, second = (calls(lambda: load(proto).run({"x": x}))["launch"] for _ in range(2))
    assert second < 10 < 40 < first  # It is timed once.
    assert_close([*load(proto).run({"x": x}).values()], baseline_results(proto, {"x": x}), 2e-3)


@pytest.mark.parametrize(("fault", "launches"), [("", 2), ("no_epilogue", 3)])
def test_the_library_adds_the_bias_and_gelu_if_it_can(calls, monkeypatch, g, fault, launches):
    monkeypatch.setenv("INFINI_SIM_FAULT", fault)
    x, weight, bias = (
        g.random(9, 256),
        g.random(256, 256).astype("bfloat16").astype("f4"),
        g.random(256),
    )
    y = g.Gelu(g.Add(g.MatMul(g.input("x", x.shape), weight), bias), approximate="tanh")
    model = load(proto := g.model(y), precision="medium")
    assert calls(lambda: model.run({"x": x}))["launch"] == launches  # The first rounds x.
    assert kernels(model, {"x": x}) == {"cublaslt_16bit.cuda"}
    assert_close([*model.run({"x": x}).values()], baseline_results(proto, {"x": x}), 1e-2)


@pytest.fixture(scope="module")
def side_streams(sdk):
    streams, non_blocking = [ctypes.c_void_p(), ctypes.c_void_p()], 1
    for stream in streams:
        assert sdk.cudaStreamCreateWithFlags(ctypes.byref(stream), non_blocking) == 0
    return [stream.value for stream in streams]


@pytest.fixture(params=itertools.product([0, 1], [0, 1, 2], [None, 0, 1, 2]), ids=str)
def streams(request, side_streams):
    """Those of two tensors, and the caller's own. Their work runs only when it is waited for."""
    return [None if number is None else [0, *side_streams][number] for number in request.param]


def pending(array, stream):
    return ops.neg(DeviceArray(-array, "cuda"), stream=stream)


@pytest.mark.parametrize("lend", [lambda x: x, OnlyDlpack], ids=["itself", "dlpack"])
def test_an_operator_keeps_order_with_the_stream_of_every_tensor(streams, lend, g):
    x, y = g.random(2, 4)
    total = ops.add(pending(x, streams[0]), lend(pending(y, streams[1])), stream=streams[2])
    gc.collect()  # The inputs are released, and the sum is still to run.
    DeviceArray(x, "cuda").numpy()
    assert_close(total.numpy(), x + y)

    target = pending(y, streams[1])
    ops.abs(pending(x, streams[0]), target, stream=streams[2])
    assert_close(target.numpy(), abs(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["in place", "converted"])
def test_a_run_keeps_order_with_the_stream_of_every_tensor(streams, dtype, g):
    model = load(g.model(g.Add(g.input("x", [4]), g.input("y", [4]))))
    x, y = g.random(2, 4)
    inputs = {"x": pending(x.astype(dtype), streams[0]), "y": OnlyDlpack(pending(y, streams[1]))}
    (kept,) = model.run(inputs, keep_on_device=True, stream=streams[2]).values()
    result = ops.abs(kept, stream=streams[1])
    del kept
    DeviceArray(x, "cuda").numpy()
    assert_close(result.numpy(), abs(x + y))


def in_a_new_thread(action):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result()


def test_a_new_thread_gets_a_context(g):
    x = g.random(4, 4)
    given, product = DeviceArray(x, "cuda"), DeviceArray.empty(x.shape, x.dtype, "cuda")
    in_a_new_thread(lambda: ops.matmul(given, given, out=product))
    assert_close(in_a_new_thread(product.numpy), x @ x)


@contextlib.contextmanager
def captured(sdk, stream):
    """Captures as PyTorch does, and then launches the graph."""
    handle, graph, executable = ctypes.c_void_p(stream), ctypes.c_void_p(), ctypes.c_void_p()
    global_mode = 0
    assert sdk.cudaStreamBeginCapture(handle, global_mode) == 0
    try:
        yield
    finally:
        assert sdk.cudaStreamEndCapture(handle, ctypes.byref(graph)) == 0
    assert sdk.cudaGraphInstantiate(ctypes.byref(executable), graph, ctypes.c_ulonglong(0)) == 0
    assert sdk.cudaGraphLaunch(executable, handle) == 0
    assert sdk.cudaGraphDestroy(graph) == sdk.cudaGraphExecDestroy(executable) == 0


@pytest.mark.parametrize(
    "where", [lambda action: action(), in_a_new_thread], ids=["here", "elsewhere"]
)
def test_a_release_and_a_model_leave_the_callers_capture_valid(sdk, side_streams, where, linear, g):
    proto, function = linear
    x, before = g.random(2, 4), live_objects(sdk)
    lent = [DeviceArray(x, "cuda").__dlpack__(stream=side_streams[1])]
    with captured(sdk, side_streams[0]):
        where(lent.clear)
        assert_close(where(lambda: load(proto).run({"x": x})["y"]), function(x))
    assert live_objects(sdk) == before


def test_lent_memory_outlives_the_work_of_its_borrower(sdk, side_streams, g):
    x, to_host = g.random(4), 2
    array, copied = DeviceArray(x, "cuda"), np.zeros_like(x)
    array.__dlpack__(stream=side_streams[0])
    source, target, stream = map(
        ctypes.c_void_p, (array.data_ptr(), copied.ctypes.data, side_streams[0])
    )
    assert sdk.cudaMemcpyAsync(target, source, ctypes.c_size_t(x.nbytes), to_host, stream) == 0
    del array
    assert sdk.cudaStreamSynchronize(None) == sdk.cudaStreamSynchronize(stream) == 0
    np.testing.assert_array_equal(copied, x)


@pytest.mark.parametrize(("index", "status"), [(4, 0), (5, 719)])
def test_bad_data_fails_the_callers_graph(sdk, side_streams, index, status, g):
    stream = side_streams[0]
    table, indices = pending(g.random(5, 4), stream), pending(np.array([index]), stream)
    rows = DeviceArray.empty([1, 4], np.float32, "cuda", stream)
    with captured(sdk, stream):
        ops.gather(table, indices, out=rows)
    assert sdk.cudaStreamSynchronize(ctypes.c_void_p(stream)) == status


def test_host_inputs_are_read_after_a_given_stream(sdk, side_streams, linear, g):
    proto, function = linear
    x, memory, to_host = g.random(2, 4), ctypes.c_void_p(), 2
    source, size = DeviceArray(x, "cuda"), ctypes.c_size_t(x.nbytes)
    assert sdk.cudaMallocHost(ctypes.byref(memory), size) == 0
    pinned = np.ctypeslib.as_array(ctypes.cast(memory, ctypes.POINTER(ctypes.c_float)), x.shape)
    address, stream = ctypes.c_void_p(source.data_ptr()), ctypes.c_void_p(side_streams[0])
    model = load(proto)
    assert sdk.cudaMemcpyAsync(memory, address, size, to_host, stream) == 0
    assert_close(model.run({"x": pinned}, stream=np.uint64(stream.value))["y"], function(x))
    assert_fails(lambda: model.run({"x": x}, stream=-1), "stream must be")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", ["gelu", "swiglu", "softmax", "layer_norm", "add_rms_norm"])
def test_the_aligned_kernels_serve_whole_packs(sdk, name, dtype):
    for length in (1024, 1027):
        x, weight = (DeviceArray(np.ones(shape, dtype), "cuda") for shape in [(3, length), length])
        more = {"swiglu": [x], "layer_norm": [weight, weight], "add_rms_norm": [x, weight]}
        sdk.sim_fail(b"launch", 0)
        with pytest.raises(infini.Error, match="the launch of the") as failure:
            getattr(ops, name)(x, *more.get(name, []))
        assert ("aligned" in str(failure.value)) == (length == 1024)


def test_pip_packages_come_before_a_toolkit(tmp_path):
    simulated = Path(os.environ["INFINI_CUDA_ROOT"])
    for folder in ("nvidia/cu13/lib", "toolkit/lib64"):
        shutil.copytree(simulated / "lib64", tmp_path / folder)
    variables = {"INFINI_CUDA_ROOT": "", "CUDA_HOME": tmp_path / "toolkit", "PYTHONPATH": tmp_path}
    code = "import infini; print(infini._core.device_status('cuda')[3])"
    found = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | variables, text=True
    )
    assert found.startswith(str(tmp_path / "nvidia"))


def test_operators_do_not_wait(sdk):
    x = DeviceArray(np.ones(4, np.float32), "cuda")
    before = sdk.sim_count(b"kernel")
    y = ops.neg(ops.neg(ops.neg(x)))
    assert sdk.sim_count(b"kernel") == before
    assert y.numpy().tolist() == [-1] * 4


def test_the_values_of_a_loop_and_a_branch_stay_on_the_device(calls, g):
    body, then, otherwise = g.inner("body"), g.inner("then"), g.inner("else")
    body.input("i", [], np.int64)
    condition = body.Identity(body.input("go", [], bool))
    step = body.graph(condition, body.Transpose(body.Tanh(body.input("v", [3, 3]))))
    looped = g.Loop(np.array(20), "", g.input("x", [3, 3]), body=step)
    branches = {
        "then_branch": then.graph(then.Neg(looped)),
        "else_branch": otherwise.graph(otherwise.Abs(looped)),
    }
    proto = g.model(g.If(g.input("flag", [], bool), **branches))
    model, x = load(proto), g.random(3, 3)
    inputs = {"x": DeviceArray(x, "cuda"), "flag": True}
    assert not {"upload", "download"} & calls(lambda: model.run(inputs, keep_on_device=True)).keys()
    assert_close(
        [*model.run(inputs).values()], baseline_results(proto, {"x": x, "flag": np.array(True)})
    )


def test_growing_shapes_seldom_allocate(calls):
    proto, inputs_for = transformer()
    model = load(proto)
    assert (
        calls(lambda: [model.run(inputs_for(size)) for size in range(2, 80, 2)])["allocation"] < 25
    )


def test_the_graphs_of_many_shapes_are_bounded_and_all_is_released(sdk):
    proto, inputs_for = transformer()
    before = live_objects(sdk)
    model = load(proto)
    counts = []
    for size in range(60, 0, -2):
        for _ in range(2):
            model.run(inputs_for(size))
        counts.append(live_objects(sdk))
    assert counts[0] < counts[15] == counts[-1]
    del model
    assert live_objects(sdk) == before


def test_the_second_device(g):
    proto, inputs_for = convolutional()
    model, inputs = infini.load(proto, "cuda:1", fallback=False), inputs_for(9)
    for _ in range(3):
        outputs = model.run({"x": DeviceArray(inputs["x"], "cuda:1")}, keep_on_device=True)
    assert {x.device for x in outputs.values()} == {"nvidia:1"}
    assert_close([x.numpy() for x in outputs.values()], [*infini.load(proto).run(inputs).values()])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("stream", "cudaStreamCreateWithFlags failed"),
        ("allocation", "cudaMalloc failed"),
        ("launch", "the launch of the .* kernel failed"),
        ("upload", "cuda.* failed"),
        ("kernel", "cudaStreamSynchronize failed"),
    ],
)
def test_a_failure_names_its_call_and_leaves_the_model_usable(sdk, action, message):
    proto, inputs_for = transformer()
    model, inputs = load(proto), inputs_for(10)
    before = live_objects(sdk)
    sdk.sim_fail(action.encode(), 0)
    with pytest.raises(infini.Error, match=message) as failure:
        model.run(inputs)
    assert failure.value.vendor_code != 0
    assert live_objects(sdk) == before
    assert_close([*model.run(inputs).values()], [*infini.load(proto).run(inputs).values()])


@pytest.mark.parametrize(("action", "successes"), [(b"capture", 0), (b"launch", 5)])
def test_a_failed_capture_costs_only_speed(sdk, calls, action, successes):
    proto, inputs_for = transformer()
    model, inputs = load(proto), inputs_for(10)
    expected = model.run(inputs)
    sdk.sim_fail(action, successes)
    np.testing.assert_equal(model.run(inputs), expected)
    assert not {"capture", "replay"} & calls(lambda: model.run(inputs)).keys()
    assert "1 capture(s) of a graph failed" in model.explain()


def test_our_own_kernels_serve_where_a_library_has_no_method(monkeypatch):
    monkeypatch.setenv("INFINI_SIM_FAULT", "no_method")
    proto, inputs_for = convolutional()
    model, inputs = load(proto), inputs_for(9)
    assert not {"cudnn.cuda", "cublaslt.cuda"} & kernels(model, inputs)
    assert_close([*model.run(inputs).values()], [*infini.load(proto).run(inputs).values()])


def test_a_kernel_that_serves_after_a_late_refusal_is_named(monkeypatch, g):
    proto, inputs_for = convolutional()
    model, inputs = load(proto), inputs_for(9)
    x = DeviceArray(g.random(1, 3, 3, 3), "cuda")

    def names():
        eager = [(operator(x, x), ops.last_kernel())[1] for operator in (ops.conv, ops.matmul)]
        return eager, {"cudnn.cuda", "cublaslt.cuda", "tiled.cuda"} & kernels(model, inputs)

    with monkeypatch.context() as patch:
        patch.setenv("INFINI_SIM_FAULT", "late_refusal")
        assert names() == (["direct.cuda", "tiled.cuda"], {"tiled.cuda"})
        assert_close([*model.run(inputs).values()], [*infini.load(proto).run(inputs).values()])
    assert names() == (["cudnn.cuda", "cublaslt.cuda"], {"cudnn.cuda", "cublaslt.cuda"})


def test_leave_for_tf32_reaches_the_library(g, tmp_path):
    a, b = g.random(2, 192, 192)  # The simulated one declines it for less.
    path = tmp_path / "model.onnx"
    path.write_bytes(g.model(g.MatMul(g.input("a", a.shape), b)).SerializeToString())
    for tf32 in (False, True):
        model = pickle.loads(pickle.dumps(load(path, tf32=tf32)))
        eager = ops.matmul(DeviceArray(a, "cuda"), DeviceArray(b, "cuda"), tf32=tf32)
        for product in (eager.numpy(), *model.run({"a": a}).values()):
            assert (np.abs(product - a.astype(np.float64) @ b).max() > 1e-3) == tf32


def run_elsewhere(tmp_path, **variables):
    """What the command prints as it fails to run a model."""
    path = tmp_path / "model.onnx"
    path.write_bytes(convolutional()[0].SerializeToString())
    command = [sys.executable, "-m", "infini", "run", path, "--device", "cuda", "--no-fallback"]
    result = subprocess.run(
        command, env={**os.environ, **variables}, capture_output=True, text=True, check=False
    )
    assert result.returncode == 1
    return result.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("partial_cudnn", "cudnnGetConvolutionForwardWorkspaceSize failed"),
        ("old_cublas", "has version 110806, but"),
        ("other_cudnn", "for CUDA 11, but the kernels need"),
    ],
)
def test_a_mismatched_library_is_named(tmp_path, fault, message):
    assert message in run_elsewhere(tmp_path, INFINI_SIM_FAULT=fault)


def test_a_library_that_lacks_a_function_is_named(tmp_path):
    root = Path(shutil.copytree(os.environ["INFINI_CUDA_ROOT"], tmp_path / "sdk", symlinks=True))
    shutil.copy(root / "modules" / "libinfini_nvidia.so", root / "lib64" / "libcudnn.so.9")
    assert "libcudnn.so.9 lacks the function cudnn" in run_elsewhere(
        tmp_path, INFINI_CUDA_ROOT=str(root)
    )
