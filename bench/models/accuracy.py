"""Checks pretrained models, and the benchmark set from both exporters, against ONNX Runtime.

A padded Llama is checked against PyTorch.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import infini
import numpy as np
from infini import _baseline
from numpy.typing import NDArray

from bench.models import padded_llama
from bench.models.export import EXPORTERS, export
from bench.models.published import MINILM, minilm_inputs, minilm_path
from bench.models.recipes import BENCHMARK_SET, PRETRAINED

TOLERANCE = 1e-4
FOLDER = Path("build/models")
MINILM_SHAPES = [(1, 1), (1, 7), (1, 128), (3, 33), (8, 64), (2, 512), (32, 12), (1, 7)]

Inputs = dict[str, NDArray[Any]]


def cases() -> Iterator[tuple[str, dict[str, Inputs]]]:
    """Yields each file with the inputs that one loaded model must serve, by label."""
    yield minilm_path(), {f"{MINILM} {shape}": minilm_inputs(*shape) for shape in MINILM_SHAPES}
    for name in PRETRAINED | BENCHMARK_SET:
        for exporter in EXPORTERS:
            path = export(name, exporter, FOLDER)
            runs = {f"{name} {exporter}": dict(np.load(FOLDER / f"{name}.npz"))}
            if name == "minilm_l6":
                runs[f"{name} {exporter} (3, 33)"] = minilm_inputs(3, 33)
            yield str(path), runs


def errors() -> Iterator[tuple[str, float]]:
    yield from padded_llama.errors(FOLDER)
    for path, runs in cases():
        model = infini.load(path)
        for label, inputs in runs.items():
            expected = _baseline.onnxruntime_engine(path, inputs, model.threads)()
            yield label, _baseline.largest_error([*model.run(inputs).values()], expected)


def main() -> int:
    failures = 0
    for label, error in errors():
        failures += not error <= TOLERANCE
        print(f"{label:45} {error:.1e} {'ok' if error <= TOLERANCE else 'FAILED'}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
