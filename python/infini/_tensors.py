"""Turns what callers pass into arrays of the type that a model declares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import Error


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a model.

    In `shape`, a dynamic axis is its name, or None if it has none. The shape itself is None if
    even the rank is open.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None

    def type_text(self) -> str:
        """Returns the type and shape, as in "float32[batch, 3, 224, 224]"."""
        if self.shape is None:
            return f"{self.dtype}[...]"
        return f"{self.dtype}[{', '.join('?' if s is None else str(s) for s in self.shape)}]"


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # noqa: PLC0415 - slow to import, and rarely needed

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


def as_input(value: object, spec: TensorSpec) -> NDArray[Any]:
    """Returns `value` in the declared type, without a copy if it has that type already.

    A float may be rounded to a narrower float. Any other conversion must keep every value.
    """
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f'input "{spec.name}" cannot be read as an array: {error}') from None
    if array.dtype == spec.dtype:
        return array if array.flags.aligned else array.copy()

    needed = f'input "{spec.name}" must be {spec.type_text()}'
    if array.dtype.kind not in "biu" and not is_float(array.dtype):
        found = type(value).__name__ if array.dtype.kind == "O" else array.dtype
        raise Error(f"{needed}, but is {found}; pass an array of numbers")
    with np.errstate(all="ignore"):
        converted = array.astype(spec.dtype)
        if is_float(array.dtype) and is_float(spec.dtype):
            changed = np.isfinite(array) & ~np.isfinite(converted)
        else:
            changed = (converted.astype(array.dtype) != array) | ((converted < 0) != (array < 0))
    if changed.any():
        raise Error(
            f"{needed}, but is {array.dtype} and holds {array[changed].flat[0]}, which "
            f"{spec.dtype} cannot hold; convert it yourself if that loss is meant"
        )
    return converted
