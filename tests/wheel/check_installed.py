"""Uses each part of an installed wheel once. It needs onnx, and for --provider onnxruntime."""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

import infini
import infini.onnxruntime
import numpy as np
import onnx
import onnx.parser

MODEL = """
    <ir_version: 10, opset_import: ["": 20]>
    net (float[n, 3, 20, 20] x, float[8, 3, 3, 3] w, string[m] text) => (float[n, 8] y, bool[m] z) {
        features = Conv(x, w)
        active = Relu(features)
        pooled = GlobalAveragePool(active)
        y = Flatten(pooled)
        z = RegexFullMatch<pattern = "\\\\pL+">(text)
    }
"""
PROVIDER = "InfiniExecutionProvider"


def run_through_the_provider(path, inputs):
    import onnxruntime  # noqa: PLC0415 - the newest Python has none

    print(f"Trying the provider in ONNX Runtime {onnxruntime.__version__}")
    onnxruntime.register_execution_provider_library(PROVIDER, infini.onnxruntime.provider_library())
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
    options.add_provider_for_devices(devices, {})
    session = onnxruntime.InferenceSession(path, options)
    assert session.get_providers()[0] == PROVIDER
    return session.run(None, inputs)


def check(path):
    rng = np.random.default_rng(0)
    inputs = {
        "x": rng.standard_normal((2, 3, 20, 20), np.float32),
        "w": rng.standard_normal((8, 3, 3, 3), np.float32),
        "text": np.array(["Zoë", "4"], object),
    }
    windows = np.lib.stride_tricks.sliding_window_view(inputs["x"], (3, 3), axis=(2, 3))
    expected = np.einsum("nchwij,kcij->nkhw", windows, inputs["w"]).clip(0).mean(axis=(2, 3))
    model = infini.load(path)
    results = [model.run(inputs).values()]
    if "--provider" in sys.argv:
        results.append(run_through_the_provider(path, inputs))
    for y, z in results:
        np.testing.assert_allclose(y, expected, rtol=1e-5)
        assert z.tolist() == [True, False]
    assert "reference" not in {step.kernel for step in model.steps()}
    np.testing.assert_array_equal(infini.ops.add(inputs["x"], inputs["x"]), 2 * inputs["x"])

    # An error crosses from the operator library through the engine to Python.
    try:
        model.run({**inputs, "text": [b"\xff"]})
    except infini.InputError:
        pass
    else:
        raise AssertionError("invalid UTF-8 was accepted")

    (library,) = Path(infini.__file__).parent.glob("lib/libinfinitensor.*")
    engine, handle = ctypes.CDLL(str(library)), ctypes.c_void_p()
    assert engine.infiniLoadModel(bytes(path), None, ctypes.byref(handle)) == 0
    engine.infiniDestroyModel(handle)
    subprocess.run([sys.executable, "-m", "infini", "inspect", path], check=True)


with tempfile.TemporaryDirectory() as folder:
    onnx.save(onnx.parser.parse_model(MODEL), Path(folder, "net.onnx"))
    check(Path(folder, "net.onnx"))
print(f"The wheel works on Python {sys.version.split()[0]}, with {infini.cpu_instruction_set()}")
