"""Puts workloads into one folder, as NAME.onnx and NAME.npz, for on_device.py."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from bench.models.export import EXPORTERS
from bench.models.workloads import workloads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="workloads, or groups of them")
    parser.add_argument("--exporter", choices=EXPORTERS, default=EXPORTERS[0])
    parser.add_argument("--folder", type=Path, required=True)
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    for name, workload in workloads(arguments.models, arguments.exporter, folder).items():
        path, link = Path(workload.path).absolute(), folder / f"{name}.onnx"
        if path.parent != folder.absolute():
            link.unlink(missing_ok=True)
            link.symlink_to(path)
        np.savez(folder / f"{name}.npz", **workload.inputs[0])  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
