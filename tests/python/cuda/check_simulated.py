"""What only the simulated SDK can show: which calls are made, and what happens when they fail."""

import ctypes
import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import infini
import numpy as np
import pytest
from graphs import assert_close, assert_fails
from infini import DeviceArray, ops
from networks import NETWORKS, convolutional, kernels, load, transformer

COUNTERS = "allocation capture download launch replay upload wait".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def sdk():
    return ctypes.CDLL(infini._core.device_status("cuda")[3])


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


def test_a_run_comes_after_the_callers_stream(sdk, linear, g):
    proto, function = linear
    model, x = load(proto), g.random(2, 4)
    stream, non_blocking = ctypes.c_void_p(), 1
    assert sdk.cudaStreamCreateWithFlags(ctypes.byref(stream), non_blocking) == 0
    source = DeviceArray(x, "cuda")
    for handle in (0, stream.value):
        made = ops.neg(source, stream=handle)  # It does not run until somebody waits for it.
        assert made.stream == handle
        assert_close(model.run({"x": made})["y"], function(-x))
        filled = DeviceArray(np.zeros_like(x), "cuda")
        ops.abs(source, filled, stream=handle)
        assert_close(model.run({"x": filled}, stream=handle)["y"], function(abs(x)))
    assert_fails(lambda: model.run({"x": x}, stream=-1), "stream must be")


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


def test_our_own_kernels_serve_where_a_library_has_no_method(monkeypatch):
    monkeypatch.setenv("INFINI_SIM_FAULT", "no_method")
    proto, inputs_for = convolutional()
    model, inputs = load(proto), inputs_for(9)
    assert not {"cudnn.cuda", "cublaslt.cuda"} & kernels(model, inputs)
    assert_close([*model.run(inputs).values()], [*infini.load(proto).run(inputs).values()])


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
        ("old_cublas", "has version 110806, but"),
        ("other_cudnn", "for CUDA 11, but the kernels need"),
    ],
)
def test_a_mismatched_library_is_named(tmp_path, fault, message):
    assert message in run_elsewhere(tmp_path, INFINI_SIM_FAULT=fault)


def test_a_library_that_lacks_a_function_is_named(tmp_path):
    root = Path(shutil.copytree(os.environ["CUDA_HOME"], tmp_path / "sdk", symlinks=True))
    shutil.copy(root / "modules" / "libinfini_nvidia.so", root / "lib64" / "libcudnn.so.9")
    assert "libcudnn.so.9 lacks the function cudnn" in run_elsewhere(tmp_path, CUDA_HOME=str(root))
