"""Times models at batch 1 against eager PyTorch on a GPU, and against its graph replay.

Inputs and outputs stay on the GPU, and each run is waited for.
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

from bench.harness.gpu import agrees, median_seconds, set_up
from bench.harness.report import print_header, print_row
from bench.models.export import EXPORTERS, exporter_options
from bench.models.recipes import BENCHMARK_SET, Recipe

# Random weights magnify the rounding of float16 from layer to layer.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-1}


def placed(recipe: Recipe, device: str, dtype: torch.dtype) -> Recipe:
    inputs = {
        name: tensor.to(device, dtype if tensor.is_floating_point() else None)
        for name, tensor in recipe.inputs.items()
    }
    return Recipe(recipe.module.to(device, dtype), inputs, recipe.output_names, recipe.dynamic_axes)


def exported(recipe: Recipe) -> bytes:
    module: Any = copy.deepcopy(recipe.module)
    for part in module.modules():
        # The exporter gives fused attention in float16 a float32 mask, and so an invalid model.
        if hasattr(part, "set_attn_implementation"):
            part.set_attn_implementation("eager")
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


def replay_of(eager: Callable[[], Any]) -> Callable[[], Any] | None:
    """None for a module that PyTorch cannot capture."""
    if not torch.cuda.is_initialized():
        return None
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph):
            eager()
    except RuntimeError as error:
        torch.cuda.set_stream(torch.cuda.default_stream())  # The failure leaves its own current.
        print(f"PyTorch cannot capture it: {str(error).splitlines()[0]}")
        return None
    return graph.replay


def compare(name: str, device: str, dtype: torch.dtype) -> bool:
    """Returns whether the results agree."""
    recipe = placed(BENCHMARK_SET[name](), device, dtype)
    model = infini.load(exported(recipe), device, fallback=False)
    own = partial(model.run, recipe.inputs, keep_on_device=True)
    eager = partial(recipe.module, *recipe.inputs.values())
    eager()  # A capture needs the libraries to be warm.
    calls: list[Callable[[], Any]] = [own, eager, *filter(None, [replay_of(eager)])]
    ours, *theirs = median_seconds(calls, calls_per_wait=1)
    ratios = [f"{seconds / ours:.2f}" for seconds in theirs] + [""]
    print_row(
        [name, str(dtype), f"{ours * 1e3:.3f}", *ratios[:2], str(model._core.graph_counts()[1])]
    )
    for tensor in recipe.inputs.values():
        tensor.copy_(tensor.flip(-1))  # A replay must not give the last result again.
    result = torch.from_dlpack(own()[recipe.output_names[0]])
    return agrees(name, result, eager(), TOLERANCES[dtype])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet50", "bert_base"])
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    set_up(arguments.device)
    print_header(["Model", "Type"], ["Infini, ms", "vs eager", "vs graph replay", "Our graphs"])
    results = [compare(name, arguments.device, t) for name in arguments.models for t in TOLERANCES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
