"""Runs an ONNX model over a Parquet dataset with Ray Data. Its columns are the model's inputs.

python batch_inference.py model.onnx inputs/ outputs/ --workers 4 --cores 2
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import infini
import numpy as np
import ray


class Replica:
    """Ray makes one in each worker, so the model is loaded once there."""

    def __init__(self, path: str) -> None:
        cores = ray.get_runtime_context().get_assigned_resources()["CPU"]
        self.model = infini.load(path, threads=max(int(cores), 1))

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        # A column of lists comes as an array of arrays.
        inputs = {spec.name: np.stack(batch[spec.name]) for spec in self.model.inputs}
        return batch | self.model.run(inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "inputs", "outputs"):
        parser.add_argument(name, type=lambda path: str(Path(path).absolute()))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cores", type=int, default=1, help="of each worker")
    arguments = parser.parse_args()

    ray.data.read_parquet(arguments.inputs).map_batches(
        Replica,
        fn_constructor_args=[arguments.model],
        batch_size=64,
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        num_cpus=arguments.cores,
    ).write_parquet(arguments.outputs)


if __name__ == "__main__":
    main()
