"""The language models of the benchmark, and their exports to ONNX."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants, hf_hub_download
from safetensors import safe_open

from bench.generation.tools import FOLDER, cached, installed, run

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
ELEMENT_BYTES = {"F32": 4, "F16": 2, "BF16": 2}


def export_with_optimum(hub_name: str, folder: Path) -> None:
    program = [sys.executable, "-m", "optimum.commands.optimum_cli", "export", "onnx"]
    options = ["--model", hub_name, "--task", "text-generation-with-past"]
    run(*program, *options, folder, packages=installed("optimum"))


def export_with_genai(hub_name: str, folder: Path) -> None:
    packages = installed("genai")
    program = [sys.executable, packages / "onnxruntime_genai/models/builder.py"]
    options = ["-m", hub_name, "-p", "int4", "-e", "cpu", "-c", constants.HF_HUB_CACHE]
    run(*program, *options, "-o", folder, "--extra_options", "hf_token=false", packages=packages)


@dataclass(frozen=True)
class Checkpoint:
    name: str
    hub_name: str
    export: Callable[[str, Path], None]
    #: The number of heads in the KV cache, and the size of one.
    heads: tuple[int, int]
    #: The values of `weights` that Infini is also measured with.
    quantised_weights: tuple[str, ...] = ()

    @property
    def is_from_genai(self) -> bool:
        """Such a file has 4-bit weights, and an attention operator that can update its cache."""
        return self.export is export_with_genai

    def onnx_file(self) -> Path:
        """Exports it if need be. The tokenizer is in the same folder."""
        folder = cached(FOLDER / self.name, lambda path: self.export(self.hub_name, path))
        return folder / "model.onnx"

    def hub_file(self, name: str) -> Path:
        return Path(hf_hub_download(self.hub_name, name))

    def parameter_bytes(self) -> int:
        """As the hub's file stores them, which has a tied embedding once."""
        with safe_open(self.hub_file("model.safetensors"), "numpy") as file:
            names = file.keys()
            # GPT-2's file also holds a causal mask for each layer.
            tensors = [file.get_slice(name) for name in names if not name.endswith(".attn.bias")]
            return sum(
                math.prod(tensor.get_shape()) * ELEMENT_BYTES[tensor.get_dtype()]
                for tensor in tensors
            )


CHECKPOINTS = {
    checkpoint.name: checkpoint
    for checkpoint in (
        Checkpoint("smollm2", SMOLLM2, export_with_optimum, (3, 64), ("int8", "int4")),
        Checkpoint("gpt2", GPT2, export_with_optimum, (12, 64)),
        Checkpoint("smollm2-int4", SMOLLM2, export_with_genai, (3, 64)),
    )
}
