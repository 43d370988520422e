"""What the layers for migrating cost on ResNet-18, and real models on PyTorch's kernels."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import infini
import infini.onnxruntime as ort
import numpy as np
import onnx
from export import EXPORTERS, export
from infini import _timing
from published import minilm_inputs, minilm_path
from pyinfinitensor.onnx import OnnxStub, backend
from report import cpu_name, print_row

FOLDER = Path("build/models")
RUNS = 500
TOLERANCE = 1e-4


def print_overheads(path: Path, inputs: dict[str, Any]) -> None:
    model, session = infini.load(path), ort.InferenceSession(path)
    stub = OnnxStub(onnx.load(path), backend.cpu_runtime())

    def through_stub() -> object:
        stub.inputs["image"].copyin_numpy(inputs["image"])
        stub.run()
        return stub.outputs["logits"].copyout_numpy()

    ways: dict[str, Callable[[], object]] = {
        "infini.load": lambda: model.run(inputs),
        "infini.onnxruntime": lambda: session.run(None, inputs),
        "pyinfinitensor, with its copies": through_stub,
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(RUNS):
        for name, way in ways.items():
            start = time.perf_counter()
            way()
            times[name].append(time.perf_counter() - start)
    print_row([f"ResNet-18, {model.threads} thread(s)", "ms", "Added"])
    print_row(["---", "--:", "--:"])
    for name, own in times.items():
        added = statistics.median(a / b - 1 for a, b in zip(own, times["infini.load"], strict=True))
        print_row([name, f"{1000 * statistics.median(own):.2f}", f"{added:.1%}"])


def runs_on_pytorch(name: str, path: str, inputs: dict[str, Any]) -> bool:
    model = infini.load(path, prefer="torch")
    kernels = [s.kernel for s in model.steps(inputs) if s.nodes and s.kernel != "in place"]
    pairs = zip(
        model.run(inputs).values(), _timing.onnxruntime_engine(path, inputs, 1)(), strict=True
    )
    error = max(_timing.relative_error(*pair) for pair in pairs)
    milliseconds = 1000 * _timing.time_block(lambda: list(model.run(inputs).values()))
    steps = f"{kernels.count('aten')} of {len(kernels)} steps on ATen"
    print(f"{name}: {steps}, {milliseconds:.1f} ms, error {error:.1e}")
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
