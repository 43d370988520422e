"""Exports the benchmark set to ONNX: NAME.EXPORTER.onnx, with its input in NAME.npz."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.models.recipes import BENCHMARK_SET, FURTHER_SET, PRETRAINED, Recipe
from bench.models.task_recipes import TASK_SET

EXPORTERS = ("torchscript", "dynamo")


def exporter_options(recipe: Recipe, exporter: str) -> dict[str, Any]:
    if exporter == "torchscript":
        return {"dynamo": False, "opset_version": 17, "dynamic_axes": recipe.dynamic_axes}
    if not recipe.dynamic_axes:
        return {"dynamo": True}
    shapes = tuple(
        dict.fromkeys(recipe.dynamic_axes.get(name, {}), torch.export.Dim.AUTO)
        for name in recipe.inputs
    )
    return {"dynamo": True, "dynamic_shapes": (shapes,)}


def example_inputs(recipe: Recipe) -> tuple[torch.Tensor, ...]:
    """Doubles each dynamic axis of size 1, which the dynamo exporter would fix at 1."""
    examples = []
    for name, tensor in recipe.inputs.items():
        dynamic = recipe.dynamic_axes.get(name, {})
        repeats = [2 if a in dynamic and size == 1 else 1 for a, size in enumerate(tensor.shape)]
        examples.append(tensor.repeat(repeats))
    return tuple(examples)


def export(name: str, exporter: str, folder: Path) -> Path:
    """Returns the model's file, which is written only if it is not there yet."""
    path = folder / f"{name}.{exporter}.onnx"
    inputs_path = folder / f"{name}.npz"
    if path.exists() and inputs_path.exists():
        return path
    print(f"exporting {path}", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    recipe = (BENCHMARK_SET | FURTHER_SET | TASK_SET | PRETRAINED)[name]()
    with torch.no_grad():
        torch.onnx.export(
            recipe.module,
            example_inputs(recipe),
            str(path),
            input_names=list(recipe.inputs),
            output_names=recipe.output_names,
            verbose=False,
            **exporter_options(recipe, exporter),
        )
    np.savez(inputs_path, **{key: value.numpy() for key, value in recipe.inputs.items()})
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(BENCHMARK_SET))
    parser.add_argument("--exporter", choices=EXPORTERS, default=EXPORTERS[0])
    parser.add_argument("--folder", type=Path, default=Path("build/models"))
    arguments = parser.parse_args()
    for name in arguments.models:
        export(name, arguments.exporter, arguments.folder)


if __name__ == "__main__":
    main()
