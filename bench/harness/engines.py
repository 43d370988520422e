"""The engines that are compared. Each loads a file and gives a function of the inputs."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import infini
import numpy as np
from infini._baseline import Arrays, Outputs, onnxruntime_session

Loaded = Callable[[Arrays], Outputs]


def in_infini(path: str, threads: int, precision: str = "highest") -> Loaded:
    model = infini.load(path, threads=threads, precision=precision)
    return lambda inputs: list(model.run(inputs).values())


def in_onnxruntime(path: str, threads: int) -> Loaded:
    session = onnxruntime_session(path, threads)
    return lambda inputs: list(session.run(None, inputs))


def in_exact_onnxruntime(path: str, threads: int) -> Loaded:
    """Without VNNI, its default mode lets int8 sums saturate. This slower one does not."""
    import onnxruntime  # noqa: PLC0415 - only on request

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))


def in_openvino(path: str, threads: int, in_float32: bool = True) -> Loaded:
    """Left to itself, it computes in bfloat16 where the CPU has instructions for that."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It reports each import.
    import openvino  # noqa: PLC0415 - only on request

    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,  # Or it may leave a virtual core idle.
        "ENABLE_CPU_PINNING": False,  # Pinning would bind the other engines' caller too.
    }
    if in_float32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda inputs: list(request.infer(dict(inputs), share_inputs=True).values())


def in_ncnn(path: str, threads: int) -> Loaded:
    """For a model of one image and one output. Its converter, pnnx, writes beside a copy of it."""
    import ncnn  # noqa: PLC0415 - only on request

    converter = Path(str(distribution("pnnx").locate_file("pnnx/pnnx")))
    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(path, f"{folder}/m.onnx")
        subprocess.run([converter, "m.onnx", "fp16=0"], cwd=folder, check=True, capture_output=True)
        net.load_param(f"{folder}/m.ncnn.param")
        net.load_model(f"{folder}/m.ncnn.bin")

    def run(inputs: Arrays) -> Outputs:
        (images,) = inputs.values()
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(images[0]).clone())
            return [np.array(extractor.extract("out0")[1])[None]]

    return run


ENGINES: dict[str, Callable[[str, int], Loaded]] = {
    "Infini": in_infini,
    "ONNX Runtime": in_onnxruntime,
    "OpenVINO": in_openvino,
    "ncnn": in_ncnn,
    "OpenVINO's default": partial(in_openvino, in_float32=False),
}
