"""How a session describes its model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import infini

_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}

_Shape = tuple[int | str | None, ...] | None


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or output. A dynamic axis is its name or None, and an open rank has no axes."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the model's file says of itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def type_name(dtype: np.dtype[Any]) -> str:
    return _TYPE_NAMES.get(dtype.name, dtype.name.replace("_", ""))


def node_arg(spec: infini.TensorSpec, declared: _Shape = None) -> NodeArg:
    text = f"tensor({type_name(spec.dtype)})"
    if spec.key_dtype is not None:
        return NodeArg(spec.name, f"map({type_name(spec.key_dtype)},{text})", [])
    if spec.map_keys:
        key = "string" if isinstance(spec.map_keys[0], str) else "int64"
        return NodeArg(spec.name, f"seq(map({key},{text}))", [])
    text = f"seq({text})" if spec.is_sequence else text
    text = f"optional({text})" if spec.is_optional else text
    shape = (declared if spec.shape is None else spec.shape) or ()
    if declared is not None and len(declared) == len(shape):
        pairs = zip(shape, declared, strict=True)
        shape = tuple(own if isinstance(own, int) or told is None else told for own, told in pairs)
    return NodeArg(spec.name, text, [] if spec.is_sequence else list(shape))
