"""Models inside ONNX Runtime through the execution provider, beside `Model.run` and its own CPU."""

from __future__ import annotations

import statistics
import sys
from pathlib import Path
from typing import Any

import infini
import infini.onnxruntime
import numpy as np
import onnx
import onnxruntime
from infini import _baseline, _timing

from bench.harness.report import cpu_name, print_header, print_row
from bench.models.export import EXPORTERS, export
from bench.models.packaged import PACKAGED
from bench.models.published import minilm_inputs, minilm_path

FOLDER = Path("build/models")
PROVIDER = "InfiniExecutionProvider"
METHOD = _timing.Method(rounds=15)
TOLERANCE = 1e-4


def with_a_missing_operator(resnet: Path) -> str:
    """It crops its image first, with an operator that only ONNX Runtime has."""
    proto = onnx.load(resnet)
    for node in proto.graph.node:
        node.input[:] = ["cropped" if name == "image" else name for name in node.input]
    given = {
        "box": np.float32([[0.1, 0.1, 0.9, 0.9]]),
        "first": np.int32([0]),
        "size": np.int32([224, 224]),
    }
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in given.items())
    crop = onnx.helper.make_node("CropAndResize", ["image", *given], ["cropped"])
    crop.domain = "com.microsoft"
    proto.graph.node.insert(0, crop)
    proto.opset_import.append(onnx.helper.make_opsetid(crop.domain, 1))
    path = str(FOLDER / "resnet18_cropped.onnx")
    onnx.save(proto, path)
    return path


def agrees(name: str, path: str, inputs: dict[str, Any], threads: int) -> bool:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, [(PROVIDER, {"threads": str(threads)})])
    baseline = _baseline.onnxruntime_engine(path, inputs, threads)
    error = _baseline.largest_error(session.run(None, inputs), baseline())
    calls: list[_timing.Call] = [lambda: session.run(None, inputs), baseline]
    try:
        model = infini.load(path, threads=threads)
        calls.append(lambda: model.run(inputs))
    except infini.UnsupportedError:
        pass
    own, theirs, *direct = _timing.time_calls(calls, METHOD)
    added = f"{_timing.median_ratio(own, direct[0]) - 1:.1%}" if direct else "Is refused"
    time, ratio = statistics.median(own) * 1e3, _timing.median_ratio(theirs, own)
    print_row([name, str(threads), f"{time:.3f}", added, f"{ratio:.2f}", f"{error:.0e}"])
    return error <= TOLERANCE and session.get_providers()[0] == PROVIDER


def main() -> int:
    onnxruntime.register_execution_provider_library(PROVIDER, infini.onnxruntime.provider_library())
    resnet, silero = export("resnet18", EXPORTERS[0], FOLDER), PACKAGED["silero_vad"]
    image = {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    cases = [
        ("ResNet-18", str(resnet), image),
        ("MiniLM, 128 tokens", minilm_path(), minilm_inputs(1, 128)),
        ("ResNet-18 after `CropAndResize`", with_a_missing_operator(resnet), image),
        ("Silero VAD, with branches", str(silero.path(FOLDER / "pretrained")), dict(silero.inputs)),
    ]
    print(f"{cpu_name()}, ONNX Runtime {onnxruntime.__version__}\n")
    print_header(["Model"], ["Threads", "ms", "Beyond `Model.run`", "Ratio to its CPU", "Error"])
    results = [agrees(*case, threads) for case in cases for threads in (1, 2)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
