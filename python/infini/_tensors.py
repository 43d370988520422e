"""Turns what callers pass into arrays of the type that a model declares."""

from __future__ import annotations

import operator
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from infini._core import InputError, OutOfMemoryError
from infini._torch import check_storage, is_torch_class

_FROM_ML_DTYPES = ("bfloat16", "float8_", "float6_", "float4_", "int4", "uint4", "int2", "uint2")


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a model.

    In `shape`, a dynamic axis is its name, or None if it has none. The shape itself is None if
    even the rank is open. Strings have the type `object`.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    #: Its value is then a list of arrays of that type and shape.
    is_sequence: bool = False
    #: Its value may be None.
    is_optional: bool = False
    #: If there are any, an output is a list of dicts with these keys, one for each of its rows.
    map_keys: tuple[int | str, ...] = ()
    #: If there is one, an input is a dict with keys of this type, and values of `dtype`.
    key_dtype: np.dtype[Any] | None = None

    def type_text(self) -> str:
        """Returns the type and shape, as in "float32[batch, 3, 224, 224]"."""
        if self.key_dtype is not None:
            return f"a map from {name_of(self.key_dtype)} to {name_of(self.dtype)}"
        sizes = ("...",) if self.shape is None else self.shape
        prefix = "optional " * self.is_optional + "sequence of " * self.is_sequence
        prefix += "maps of " if self.map_keys else ""
        axes = ", ".join("?" if size is None else str(size) for size in sizes)
        return f"{prefix}{name_of(self.dtype)}[{axes}]"


def name_of(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind == "O" else dtype.name


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "string":
        return np.dtype(object)
    if not name.startswith(_FROM_ML_DTYPES):
        return np.dtype(name)
    import ml_dtypes  # noqa: PLC0415 - slow to import, and rarely needed

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def is_native(dtype: np.dtype[Any]) -> bool:
    """Whether NumPy itself has the type."""
    return not dtype.name.startswith(_FROM_ML_DTYPES)


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def checked_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape))
    except TypeError:
        raise InputError(f"a shape must be a list of whole numbers, but is {shape!r}") from None
    if any(size < 0 for size in sizes):
        raise InputError(f"a shape cannot hold a negative size, but is {list(sizes)}")
    return sizes


def _starts_with_torch_tensor(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _starts_with_torch_tensor(value[0])
    return is_torch_class(type(value))


def as_array(value: Any) -> NDArray[Any]:
    """As numpy.asarray, also for DLPack and for every PyTorch tensor."""
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    if isinstance(value, np.ndarray) or not _starts_with_torch_tensor(value):
        return np.asarray(value)
    if isinstance(value, list | tuple):
        return np.asarray([as_array(item) for item in value])
    check_storage(value)
    # It may track gradients, be negated lazily, or have a type that NumPy lacks.
    type_name = str(value.dtype).removeprefix("torch.")
    if not type_name.startswith(_FROM_ML_DTYPES):
        return np.asarray(value.numpy(force=True))
    return np.asarray(value.float().numpy(force=True), dtype_named(type_name))


def _keep_integers(value: object, array: NDArray[Any], spec: TensorSpec) -> NDArray[Any]:
    """Reads a list again if NumPy has made floats of its integers, which rounds the large ones."""
    if not isinstance(value, list | tuple) or array.dtype.kind != "f" or is_float(spec.dtype):
        return array
    if not (np.abs(array) >= 2**53).any():
        return array
    exact = np.asarray(value, dtype=object)
    try:
        integers = np.vectorize(int, otypes=[object])(exact)
        if (integers == exact).all():
            return np.asarray(integers.astype(np.int64 if integers.min() < 0 else np.uint64))
    except (OverflowError, ValueError):
        pass
    raise InputError(
        f'input "{spec.name}" must be {spec.type_text()}, which cannot hold all of the list'
    )


def as_input(value: object, spec: TensorSpec) -> NDArray[Any]:
    """Returns `value` in the declared type, without a copy if it has that type already.

    A float may be rounded to a narrower float. Any other conversion must keep every value.
    """
    try:
        return _as_strings(value, spec) if spec.dtype.kind == "O" else _converted(value, spec)
    except MemoryError as error:
        raise OutOfMemoryError(f'out of memory for input "{spec.name}": {error}') from None


def _as_strings(value: object, spec: TensorSpec) -> NDArray[np.object_]:
    def refuse(found: object) -> NoReturn:
        raise InputError(
            f'input "{spec.name}" must be {spec.type_text()}, but holds {found}; pass strings'
        )

    def as_text(item: object) -> str | bytes:
        if isinstance(item, str | bytes):
            return item
        if isinstance(item, Collection):
            refuse(type(item).__name__)
        # A table's column may hold NaN, None or a date, and exporters expect its text.
        return str(item)

    try:
        array = (
            np.asarray(value, object)
            if isinstance(value, list | tuple | str | bytes)
            else as_array(value)
        )
    except (TypeError, ValueError) as error:
        raise InputError(f'input "{spec.name}" cannot be read as an array: {error}') from None
    if array.dtype.kind not in "OSTU" and array.size > 0:
        refuse(array.dtype)
    objects = array.astype(object, copy=False)
    items = objects.ravel().tolist()
    if set(map(type, items)) <= {str, bytes}:
        return objects
    return np.array([*map(as_text, items)], object).reshape(objects.shape)


def _converted(value: object, spec: TensorSpec) -> NDArray[Any]:
    try:
        array = as_array(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise InputError(f'input "{spec.name}" cannot be read as an array: {error}') from None
    array = _keep_integers(value, array, spec)
    if array.dtype == spec.dtype:
        return array if array.flags.aligned else array.copy()

    needed = f'input "{spec.name}" must be {spec.type_text()}'
    if not is_native(array.dtype):
        array = array.astype(np.float32)  # That holds them all, and converts to every type.
    if array.dtype.kind not in "biu" and not is_float(array.dtype):
        found = type(value).__name__ if array.dtype.kind == "O" else array.dtype
        raise InputError(f"{needed}, but is {found}; pass an array of numbers")
    with np.errstate(all="ignore"):
        converted = array.astype(spec.dtype)
        if is_float(array.dtype) and is_float(spec.dtype):
            changed = np.isfinite(array) & ~np.isfinite(converted)
        else:
            changed = (converted.astype(array.dtype) != array) | ((converted < 0) != (array < 0))
    if changed.any():
        raise InputError(
            f"{needed}, but is {array.dtype} and holds {array[changed].flat[0]}, which "
            f"{spec.dtype} cannot hold; convert it yourself if that loss is meant"
        )
    return converted
