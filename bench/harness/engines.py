"""The engines that are compared. Each loads a file and gives a function of the inputs."""

from __future__ import annotations

import sys
from collections.abc import Callable

import infini
from infini._baseline import Arrays, Outputs, onnxruntime_session

Loaded = Callable[[Arrays], Outputs]


def in_infini(path: str, threads: int) -> Loaded:
    model = infini.load(path, threads=threads)
    return lambda inputs: list(model.run(inputs).values())


def in_onnxruntime(path: str, threads: int) -> Loaded:
    session = onnxruntime_session(path, threads)
    return lambda inputs: list(session.run(None, inputs))


def in_openvino(path: str, threads: int) -> Loaded:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It reports each import.
    import openvino  # noqa: PLC0415 - only on request

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,  # Or it may leave a virtual core idle.
        "ENABLE_CPU_PINNING": False,  # Pinning would bind the other engines' caller too.
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda inputs: list(request.infer(dict(inputs), share_inputs=True).values())


ENGINES = {"Infini": in_infini, "ONNX Runtime": in_onnxruntime, "OpenVINO": in_openvino}
