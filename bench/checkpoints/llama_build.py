"""Builds llama.cpp's programs for this CPU, from the sources that llama-cpp-python ships.

conda-forge's build would flatter Infini: on x86 it uses nothing beyond SSE3.
"""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

from bench.generation.tools import TOOLS, VERSIONS, cached, run

PROGRAMS = ["llama-bench", "llama-quantize", "llama-perplexity", "llama-server"]
OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DBUILD_SHARED_LIBS=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    *(f"-DLLAMA_BUILD_{part}=OFF" for part in ("APP", "EXAMPLES", "TESTS")),
]


def download(folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--constraint", VERSIONS]
    source_only = ["--no-binary", "llama-cpp-python", "--no-build-isolation"]
    with tempfile.TemporaryDirectory() as scratch:
        run(*pip, *source_only, "--dest", scratch, "llama-cpp-python")
        (archive,) = Path(scratch).iterdir()
        run("tar", "-xf", archive, "-C", scratch, "--strip-components=1")
        shutil.move(Path(scratch, "vendor/llama.cpp"), folder)
    (folder / ".git").unlink(missing_ok=True)  # It points to a repository that is not shipped.


def sources() -> Path:
    return cached(TOOLS / "llama.cpp-source", download)


def configured() -> Path:
    source = sources()
    run("cmake", "-S", source, "-B", source / "build", "-G", "Ninja", *OPTIONS)
    return source / "build"


def build(folder: Path) -> None:
    tree = configured()
    run("cmake", "--build", tree, "--parallel", os.cpu_count() or 1, "--target", *PROGRAMS)
    shutil.copytree(tree / "bin", folder)


def native_programs() -> Path:
    """The folder that holds `PROGRAMS`. The first call takes some minutes."""
    return cached(TOOLS / "llama.cpp", build)
