"""Where a checkpoint's tensors lie, whatever its format."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from infini._core import ModelError
from infini._tensors import dtype_named


@dataclass(frozen=True)
class Stored:
    """A tensor in a file."""

    name: str
    path: Path
    offset: int
    size: int  # In bytes.
    shape: tuple[int, ...]
    #: An element type, or an encoding such as "gguf:q4_k".
    encoding: str

    def __str__(self) -> str:
        return f'tensor "{self.name}" of "{self.path}"'

    @property
    def is_quantized(self) -> bool:
        return self.encoding.startswith("gguf:")

    def require_whole(self) -> None:
        missing = self.offset + self.size - self.path.stat().st_size
        if missing > 0:
            raise ModelError(
                f"{self} is cut short by {min(missing, self.size)} bytes; download it again"
            )

    def floats(self) -> NDArray[np.float32]:
        """Reads it now, which suits a small one."""
        if self.is_quantized:
            raise ModelError(f"{self} is {self.encoding}, but must hold floats")
        dtype = dtype_named(self.encoding)
        values = np.fromfile(self.path, dtype, math.prod(self.shape), offset=self.offset)
        return values.reshape(self.shape).astype(np.float32)


@dataclass
class Weights:
    """Finds tensors by their names in transformers, and notes which have been asked for."""

    path: Path
    tensors: dict[str, Stored]
    #: From a name in transformers to the key in `tensors`.
    key_of: Callable[[str], str] = str
    #: Queries and keys are stored so that neighbours are rotated together, and not a head's halves.
    rotates_neighbours: bool = False
    #: A norm that multiplies by 1 + weight has that sum as its tensor.
    norms_include_one: bool = False
    _found: set[str] = field(default_factory=set)

    def find(self, name: str) -> Stored | None:
        self._found.add(self.key_of(name))
        return self.tensors.get(self.key_of(name))

    def get(self, name: str, shape: tuple[int | None, ...]) -> Stored:
        """None stands for any size."""
        stored = self.find(name)
        if stored is None:
            raise ModelError(f'"{self.path}" lacks the tensor "{self.key_of(name)}"')
        fits = all(size in (None, own) for size, own in zip(shape, stored.shape, strict=False))
        if len(shape) != len(stored.shape) or not fits:
            needed = ", ".join("any" if size is None else str(size) for size in shape)
            raise ModelError(f"{stored} is {[*stored.shape]}, but the config needs [{needed}]")
        return stored

    def unread(self) -> list[Stored]:
        return [stored for key, stored in self.tensors.items() if key not in self._found]
