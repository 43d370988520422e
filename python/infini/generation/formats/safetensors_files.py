"""Hugging Face's safetensors, in one file or in shards."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from infini._core import ModelError
from infini.generation.extra import reason, require
from infini.generation.formats.weights import Stored, Weights

_TYPES = {"F16": "float16", "BF16": "bfloat16", "F32": "float32"}
# The text model of a multimodal checkpoint lies below one of these.
_TEXT_MODEL = re.compile(r"^(model\.language_model\.|language_model\.model\.)")
_LARGEST_HEADER = 100_000_000


def read_safetensors(paths: Sequence[Path]) -> Weights:
    tensors = {}
    for path in paths:
        _validate(path)
        for stored in _tensors_in(path):
            name = _TEXT_MODEL.sub("model.", stored.name).removeprefix("language_model.")
            tensors[name] = stored
    return Weights(paths[0] if len(paths) == 1 else paths[0].parent, tensors)


def _validate(path: Path) -> None:
    library = require("safetensors")
    try:
        with library.safe_open(path, "numpy"):
            return
    except (library.SafetensorError, OSError) as error:
        # The package does not say which tensor a truncated file lacks.
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, OSError):
            for stored in sorted(_tensors_in(path), key=lambda stored: stored.offset):
                stored.require_whole()
        raise ModelError(
            f'"{path}" is not a valid safetensors file ({reason(error)}); download it again'
        ) from None


def _tensors_in(path: Path) -> Iterator[Stored]:
    """The package gives no offsets, which the engine needs to read each weight in its turn."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(size, _LARGEST_HEADER)))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        dtype = _TYPES.get(entry["dtype"], entry["dtype"])
        yield Stored(name, path, 8 + size + begin, end - begin, tuple(entry["shape"]), dtype)
