"""What the compatibility layers cost on ResNet-18, and real models on PyTorch's kernels."""

from __future__ import annotations

import statistics
import sys
from pathlib import Path
from typing import Any

import infini
import infini.onnxruntime as ort
import numpy as np
import onnx
from infini import _baseline, _timing
from pyinfinitensor.onnx import OnnxStub, backend

from bench.harness.report import cpu_name, print_header, print_row
from bench.models.export import EXPORTERS, export
from bench.models.published import minilm_inputs, minilm_path

FOLDER = Path("build/models")
# All use one pool of threads, so they can take turns run by run, with no pause.
RUN_BY_RUN = _timing.Method(rounds=500, warm_up_seconds=0, block_seconds=0, pause_seconds=0)
TOLERANCE = 1e-4


def print_overheads(path: Path, inputs: dict[str, Any]) -> None:
    model, session = infini.load(path), ort.InferenceSession(path)
    stub = OnnxStub(onnx.load(path), backend.cpu_runtime())

    def through_stub() -> object:
        stub.inputs["image"].copyin_numpy(inputs["image"])
        stub.run()
        return stub.outputs["logits"].copyout_numpy()

    ways: dict[str, _timing.Call] = {
        "infini.load": lambda: model.run(inputs),
        "infini.onnxruntime": lambda: session.run(None, inputs),
        "pyinfinitensor, with its copies": through_stub,
    }
    times = dict(zip(ways, _timing.time_calls([*ways.values()], RUN_BY_RUN), strict=True))
    print_header([f"ResNet-18, {model.threads} thread(s)"], ["ms", "Added"])
    for name, own in times.items():
        added = _timing.median_ratio(own, times["infini.load"]) - 1
        print_row([name, f"{1000 * statistics.median(own):.2f}", f"{added:.1%}"])


def runs_on_pytorch(name: str, path: str, inputs: dict[str, Any]) -> bool:
    model = infini.load(path, prefer="torch")
    kernels = [s.kernel for s in model.steps(inputs) if s.nodes and s.kernel != "in place"]
    expected = _baseline.onnxruntime_engine(path, inputs, 1)()
    error = _baseline.largest_error([*model.run(inputs).values()], expected)
    [[seconds]] = _timing.time_calls([lambda: model.run(inputs)], _timing.Method(rounds=1))
    steps = f"{kernels.count('aten')} of {len(kernels)} steps on ATen"
    print(f"{name}: {steps}, {seconds * 1e3:.1f} ms, error {error:.1e}")
    return error <= TOLERANCE and set(kernels) == {"aten"}


def main() -> int:
    resnet = export("resnet18", EXPORTERS[0], FOLDER)
    image = dict(np.load(FOLDER / "resnet18.npz"))
    print(f"{cpu_name()}\n")
    print_overheads(resnet, image)
    print()
    cases = [("ResNet-18", str(resnet), image), ("MiniLM", minilm_path(), minilm_inputs(2, 64))]
    results = [runs_on_pytorch(*case) for case in cases]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
