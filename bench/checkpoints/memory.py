"""The peak memory of loading a file, and filling a KV cache of a known size."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path

import infini
from infini.cli.text_models import import_transformers

from bench.checkpoints.files import GgufFile
from bench.harness.processes import in_fresh_process, resident_megabytes
from bench.harness.report import print_header, print_row

MEGABYTE = 2**20
CACHE_BYTES = 64 * MEGABYTE
PACKAGES = ["gguf", "jinja2", "transformers.models.auto.tokenization_auto"]


def measure(path: Path) -> tuple[float, float]:
    """The megabytes of Python with its packages, and the peak."""
    import_transformers()
    for name in PACKAGES:
        importlib.import_module(name)
    before = resident_megabytes("VmRSS")
    model = infini.load_text_model(path, cache_bytes=CACHE_BYTES)
    "".join(infini.generate(model, " a" * (model.context_length - 8), chat=False))
    return before, resident_megabytes("VmHWM")


def report(files: Sequence[GgufFile]) -> None:
    figures = [
        "File",
        "Python",
        "Peak",
        "Less Python and cache, over the file",
        "Less the cache alone",
    ]
    print_header(["File"], figures, f"Megabytes, with a full cache of {CACHE_BYTES / MEGABYTE:.0f}")
    for file in files:
        size, (before, peak) = (
            file.path.stat().st_size / MEGABYTE,
            in_fresh_process(measure, file.path),
        )
        shares = [(peak - CACHE_BYTES / MEGABYTE - less) / size for less in (before, 0)]
        print_row(
            [
                str(file),
                *(f"{each:.0f}" for each in (size, before, peak)),
                *(f"{s:.2f}" for s in shares),
            ]
        )
