"""Installs the benchmark's tools and keeps what they make, so that each is done once."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build/generation"
TOOLS = FOLDER / "tools"
VERSIONS = ROOT / "requirements/generation-bench.txt"

OPTIMUM = ["optimum", "optimum-onnx", "transformers", "tokenizers", "huggingface_hub"]
REQUESTS = ["requests", "urllib3", "charset-normalizer", "certifi"]
PACKAGES = {
    "optimum": [*OPTIMUM, *REQUESTS],
    "genai": ["onnxruntime-genai", *REQUESTS],
    "sentencepiece": ["sentencepiece"],
    "gensim": ["gensim"],
}


def run(*command: object, packages: Path | None = None) -> str:
    """Returns the standard output. The rest is shown only if the program fails."""
    words = [str(word) for word in command]
    environment = None if packages is None else {**os.environ, "PYTHONPATH": str(packages)}
    result = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{result.stdout}{result.stderr}\nThis failed: {' '.join(words)}")
    return result.stdout


def cached(path: Path, make: Callable[[Path], object]) -> Path:
    """Makes a file or a folder unless it is there. It gets its name only once it is whole."""
    if not path.exists():
        print(f"Making {path.relative_to(ROOT)}", file=sys.stderr)
        partial = path.with_name(f"partial-{path.name}")
        shutil.rmtree(partial, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        make(partial)
        partial.rename(path)
    return path


def installed(group: str) -> Path:
    """The folder that holds a group of `PACKAGES`."""
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--constraint", VERSIONS]
    return cached(TOOLS / group, lambda folder: run(*pip, "--target", folder, *PACKAGES[group]))
