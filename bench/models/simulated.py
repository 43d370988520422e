"""Runs ResNet-18 and MiniLM on every simulated SDK, and compares with the CPU's results."""

from __future__ import annotations

import os
import subprocess
import sys
import warnings
from pathlib import Path

import infini
import numpy as np

from bench.models.published import minilm_inputs, minilm_path

SDKS = Path("build/release/sim")
FOLDER = Path("build/models")


def compare(device: str, resnet_path: str) -> None:
    warnings.simplefilter("ignore", infini.FallbackWarning)
    for name, path, inputs in [
        ("ResNet-18", resnet_path, dict(np.load(FOLDER / "resnet18.npz"))),
        ("MiniLM", minilm_path(), minilm_inputs(batch=2, length=32)),
    ]:
        np.testing.assert_equal(
            infini.load(path, device).run(inputs), infini.load(path).run(inputs)
        )
        print(f"  {name} on {device} gives the CPU's bits", flush=True)


def main() -> None:
    # In the processes that compare, PyTorch would bring its own libcudart.
    from bench.models.export import EXPORTERS, export  # noqa: PLC0415

    resnet_path = export("resnet18", EXPORTERS[0], FOLDER)
    for file in sorted(SDKS.glob("*/environment.txt")):
        print(file.parent.name, flush=True)
        variables = dict(line.split("=", 1) for line in file.read_text().splitlines())
        device = variables["INFINI_TEST_DEVICE"]
        command = [sys.executable, "-m", __spec__.name, device, str(resnet_path)]
        subprocess.run(command, env={**os.environ, **variables}, check=True)


if __name__ == "__main__":
    compare(*sys.argv[1:]) if sys.argv[1:] else main()
