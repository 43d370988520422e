"""SmolLM2 as GGUF files, which llama.cpp's own tools write."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download

from bench.checkpoints.llama_build import native_programs, sources
from bench.generation.tools import FOLDER, cached, installed, run

SIZES = ["135M", "360M"]
#: With rows that are no multiple of 256, most of Q4_K_M is Q5_0, and the rest Q4_K, Q6_K and Q8_0.
KINDS = ["BF16", "F16", "Q8_0", "Q4_0", "Q4_K_M"]


def hub_name(size: str) -> str:
    return f"HuggingFaceTB/SmolLM2-{size}-Instruct"


def safetensors_folder(size: str) -> Path:
    patterns = ["*.json", "merges.txt", "model.safetensors"]
    return Path(snapshot_download(hub_name(size), allow_patterns=patterns, ignore_patterns="*/*"))


@dataclass(frozen=True)
class GgufFile:
    size: str
    kind: str

    def __str__(self) -> str:
        return f"{self.size} {self.kind}"

    @property
    def path(self) -> Path:
        return cached(FOLDER / f"gguf/{self.size}-{self.kind}.gguf", self._write)

    def _write(self, path: Path) -> None:
        if self.kind != "BF16":
            source = GgufFile(self.size, "BF16").path
            run(native_programs() / "llama-quantize", source, path, self.kind)
            return
        converter = [sys.executable, sources() / "convert_hf_to_gguf.py"]
        options = ["--outtype", "bf16", "--outfile", path]
        run(
            *converter, safetensors_folder(self.size), *options, packages=installed("sentencepiece")
        )
