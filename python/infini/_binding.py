"""How names, inputs and outputs cross to the engine and back.

Names cross as bytes, since a file's need not be valid UTF-8. Arrays cross as unsigned words beside
their type's name, since bfloat16 has no buffer format. The words of strings are their addresses.
"""

from __future__ import annotations

import reprlib
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini import _core
from infini._core import InputError
from infini._device_array import DeviceArray
from infini._tensors import TensorSpec, as_input, dtype_named, name_of

_WORDS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def specs_of(entries: _core._Specs) -> list[TensorSpec]:
    return [
        TensorSpec(
            name,
            dtype_named(dtype),
            shape,
            is_sequence,
            is_optional,
            keys,
            dtype_named(key) if key else None,
        )
        for name, dtype, shape, is_sequence, is_optional, keys, key in entries
    ]


def encoded(name: object) -> bytes:
    return str(name).encode(errors="surrogateescape")


def as_words(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "O":
        return _core.string_words(array.ravel().tolist()).reshape(array.shape)
    return array.view(_WORDS[array.itemsize])


def _from_words(words: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(words, tuple):
        return DeviceArray._around(words[0], words[1], dtype)
    if isinstance(words, list):
        return [element.view(dtype) for element in words]
    return None if words is None else words.view(dtype)


def outputs_by_name(specs: list[TensorSpec], results: list[Any]) -> dict[str, Any]:
    pairs = zip(specs, results, strict=True)
    return {spec.name: _from_words(words, spec.dtype) for spec, words in pairs}


def with_maps(specs: list[TensorSpec], outputs: dict[str, Any]) -> dict[str, Any]:
    """Turns the matrix of each of these outputs into a list of dicts."""
    for spec in specs:
        rows = outputs[spec.name]
        if isinstance(rows, np.ndarray):
            keys = spec.map_keys
            outputs[spec.name] = [dict(zip(keys, row, strict=True)) for row in rows.tolist()]
    return outputs


def _is_plain(spec: TensorSpec) -> bool:
    is_tensor = not (spec.is_sequence or spec.is_optional) and spec.key_dtype is None
    return is_tensor and spec.dtype.kind != "O"


def _lists_of_map(value: object, spec: TensorSpec, key_dtype: np.dtype[Any]) -> list[_core._Typed]:
    """Its keys and its values."""
    if not isinstance(value, Mapping):
        raise InputError(
            f'input "{spec.name}" must be {spec.type_text()}, but is {type(value).__name__}; '
            "pass one dict a run"
        )
    lists = []
    for part, dtype, items in (("key", key_dtype, value), ("value", spec.dtype, value.values())):
        for item in items:
            if isinstance(item, str | bytes) != (dtype.kind == "O"):
                raise InputError(
                    f'input "{spec.name}" must be {spec.type_text()}, '
                    f"but has the {part} {reprlib.repr(item)}"
                )
        array = as_input(list(items), replace(spec, dtype=dtype, key_dtype=None))
        lists.append((name_of(dtype), as_words(array)))
    return lists


class Selection:
    """The outputs that a run returns: those named, or all if no name is given."""

    def __init__(self, model: _core.Model, names: tuple[str, ...]) -> None:
        self.specs = specs_of(model.outputs())
        if names:
            by_name = {spec.name: spec for spec in self.specs}
            if unknown := [name for name in names if name not in by_name]:
                listed = textwrap.shorten(", ".join(f'"{name}"' for name in by_name), 300)
                raise InputError(f'the model has no output "{unknown[0]}"; it has {listed}')
            self.specs = [by_name[name] for name in names]
        self.names = [*map(encoded, names)]
        self.maps = [spec for spec in self.specs if spec.map_keys]
        #: The short way through a run, if the required inputs and the outputs are all numeric.
        self.plain = None
        sides = [specs_of(model.inputs()), self.specs]
        if all(_is_plain(spec) for specs in sides for spec in specs):
            inputs, outputs = ([(spec.name, spec.dtype) for spec in specs] for specs in sides)
            self.plain = _core.PlainRunner(model, inputs, outputs, self.names)


class InputBinder:
    """Converts a caller's inputs to the types that a model declares. The engine checks the rest."""

    def __init__(self, model: _core.Model) -> None:
        self._device = model.device()
        self._required = specs_of(model.inputs())
        specs = self._required + specs_of(model.optional_inputs())
        self._by_name = {spec.name: (spec, name_of(spec.dtype)) for spec in specs}

    def spec(self, name: str) -> TensorSpec:
        return self._by_name[name][0]

    def bind(self, inputs: Mapping[str, Any], stream: int | None = None) -> _core._Inputs:
        if not isinstance(inputs, Mapping):
            example = ", ".join(f'"{spec.name}": ...' for spec in self._required)
            raise InputError(
                f"the inputs must be a dict by name, not {type(inputs).__name__}; "
                f"pass {{{example}}}"
            )
        tensors, sequences, on_device = [], [], []
        for name, value in inputs.items():
            key = encoded(name)
            spec, dtype = self._by_name.get(str(name), (None, "uint8"))
            if spec is not None and self._can_stay_on_device(value, spec):
                on_device.append((key, value))
                continue
            if stream is not None:  # The host is about to read what the stream may be writing.
                _core.wait_for_stream(self._device, stream)
                stream = None
            if spec is None:
                # The engine reports all wrong names together.
                tensors.append((key, (dtype, np.empty(0, np.uint8))))
            elif value is None and spec.is_optional:
                continue
            elif spec.key_dtype is not None:
                sequences.append((key, _lists_of_map(value, spec, spec.key_dtype)))
            elif not spec.is_sequence:
                tensors.append((key, (dtype, as_words(as_input(value, spec)))))
            elif isinstance(value, list | tuple):
                elements = [(dtype, as_words(as_input(part, spec))) for part in value]
                sequences.append((key, elements))
            else:
                raise InputError(
                    f'input "{name}" must be {spec.type_text()}, but is {type(value).__name__}; '
                    "pass a list of arrays"
                )
        return tensors, sequences, on_device

    def _can_stay_on_device(self, value: object, spec: TensorSpec) -> bool:
        """Any other tensor is converted on the host, if it can get there."""
        place = None if isinstance(value, np.ndarray | list) else _core.locate(value)
        if place is None or place[0].startswith("cpu"):
            return False
        if place == (self._device, spec.dtype.name) and _is_plain(spec):
            return True
        if not hasattr(value, "numpy"):
            raise InputError(
                f'input "{spec.name}" must be {spec.type_text()} for a model on {self._device}, '
                f"but is {place[1]} on {place[0]}; convert it, or pass it in host memory"
            )
        return False
