"""Times models against eager PyTorch on a GPU, and against its graph replay.

Inputs and outputs stay on the GPU, and each run is waited for. PyTorch gets channels-last and SDPA.
"""

from __future__ import annotations

import argparse
import copy
import io
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import infini
import torch

from bench.harness.gpu import agrees, median_seconds, print_ratios, replay_of, set_up
from bench.harness.report import print_header
from bench.models.export import EXPORTERS, exporter_options
from bench.models.recipes import BENCHMARK_SET, Recipe

# Random weights magnify the rounding of float16 from layer to layer.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-1}


def placed(recipe: Recipe, device: str, dtype: torch.dtype, batch: int) -> Recipe:
    inputs = {
        name: torch.cat([tensor] * batch).to(device, dtype if tensor.is_floating_point() else None)
        for name, tensor in recipe.inputs.items()
    }
    return Recipe(recipe.module.to(device, dtype), inputs, recipe.output_names, recipe.dynamic_axes)


def set_attention(module: Any, kind: str) -> None:
    for part in module.modules():
        if hasattr(part, "set_attn_implementation"):
            part.set_attn_implementation(kind)


def at_its_best(recipe: Recipe) -> Recipe:
    """Both sides get these inputs."""
    module: Any = recipe.module
    set_attention(module, "sdpa")
    inputs = {
        name: tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
        for name, tensor in recipe.inputs.items()
    }
    return Recipe(module.to(memory_format=torch.channels_last), inputs, recipe.output_names)


def exported(recipe: Recipe) -> bytes:
    module = copy.deepcopy(recipe.module)
    # The exporter gives fused attention in float16 a float32 mask, and so an invalid model.
    set_attention(module, "eager")
    file: Any = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(recipe.inputs.values()),
        file,
        input_names=list(recipe.inputs),
        output_names=recipe.output_names,
        **exporter_options(recipe, EXPORTERS[0]),
    )
    return bytes(file.getvalue())


def compare(name: str, device: str, dtype: torch.dtype, batch: int) -> bool:
    """Returns whether the results agree."""
    recipe = placed(BENCHMARK_SET[name](), device, dtype, batch)
    model = infini.load(exported(recipe), device, fallback=False)
    recipe = at_its_best(recipe)
    own = partial(model.run, recipe.inputs, keep_on_device=True)
    eager = partial(recipe.module, *recipe.inputs.values())
    eager()  # A capture needs the libraries to be warm.
    calls: list[Callable[[], Any]] = [own, eager, *filter(None, [replay_of(eager)])]
    times = median_seconds(calls, calls_per_wait=1)
    print_ratios([name, str(dtype), str(batch)], times, str(model._core.graph_counts()[1]))
    for tensor in recipe.inputs.values():
        tensor.copy_(tensor.flip(-1))  # A replay must not give the last result again.
    result = torch.from_dlpack(own()[recipe.output_names[0]])
    return agrees(name, result, eager(), TOLERANCES[dtype])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "bert_base"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    arguments = parser.parse_args()
    set_up(arguments.device)
    print_header(
        ["Model", "Type"], ["Batch", "Infini, ms", "vs eager", "vs graph replay", "Our graphs"]
    )
    results = [
        compare(name, arguments.device, dtype, batch)
        for name in arguments.models
        for dtype in TOLERANCES
        for batch in arguments.batches
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
