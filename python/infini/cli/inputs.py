"""Builds a model's inputs from --input, --shape and --dim."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini import InputError, Model, OutOfMemoryError, TensorSpec, UnsupportedError
from infini._tensors import as_input, is_float
from infini.cli import array_files, onnx_data


@dataclass
class Inputs:
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    #: The file that each array came from, or a note that it is random.
    sources: dict[str, str] = field(default_factory=dict)
    #: The dynamic axes that got the size 1, since no option gave another.
    defaulted_axes: list[str] = field(default_factory=list)

    def defaults_text(self) -> str:
        return (
            f"the size 1 was taken for {', '.join(self.defaulted_axes)}; "
            "choose sizes with --shape NAME=... or --dim AXIS=SIZE"
        )

    @contextlib.contextmanager
    def naming_defaults(self) -> Iterator[None]:
        """Around a first run, which the size 1 may well make fail."""
        try:
            yield
        except InputError as error:
            if not self.defaulted_axes:
                raise
            raise InputError(f"{error} ({self.defaults_text()})") from error

    def add(self, name: str, array: NDArray[Any], source: str) -> None:
        if name in self.arrays:
            raise InputError(f'input "{name}" is given twice; pass it once')
        self.arrays[name] = array
        self.sources[name] = source


def _only_input(model: Model, option: str) -> str:
    if len(model.inputs) != 1:
        names = ", ".join(spec.name for spec in model.inputs) or "none"
        raise InputError(
            f"say which input is meant, as in {option}; the model's inputs are: {names}"
        )
    return model.inputs[0].name


def _split_name(model: Model, argument: str) -> tuple[str, str]:
    """Splits [NAME=]FILE, in which both parts may hold "=" too."""
    if "=" not in argument or os.path.exists(argument):
        return "", argument
    names = {spec.name for spec in model.inputs + model.optional_inputs}
    splits = [
        (argument[: sign.start()], os.path.expanduser(argument[sign.end() :]))
        for sign in re.finditer("=", argument)
    ]
    return max(splits, key=lambda split: (os.path.exists(split[1]), split[0] in names))


def _input_for(model: Model, tensor: onnx_data.NamedTensor, path: str) -> str:
    """The one that it names, or else the one that its file is numbered for, or the only one."""
    names = [spec.name for spec in model.inputs + model.optional_inputs]
    if tensor.name in names:
        return tensor.name
    position = onnx_data.position_of(path)
    if position is not None and position < len(names):
        return names[position]
    return _only_input(model, f"--input NAME={path}")


def _add_file(inputs: Inputs, model: Model, name: str, path: str) -> None:
    if not name and os.path.isdir(path) and (files := onnx_data.files_in(path, "input")):
        for file in files.values():
            _add_file(inputs, model, "", file)
        return
    if os.path.isdir(path):
        raise InputError(
            f'the folder "{path}" has no input_0.pb; pass a file, or one such as test_data_set_0'
        )
    content = array_files.read(path)
    if not isinstance(content, dict):
        inputs.add(name or _input_for(model, content, path), content.array, path)
    elif name:
        raise InputError(f'"{path}" names its own arrays; pass it as --input {path}')
    else:
        for key, array in content.items():
            inputs.add(key, array, path)


def _parse_shapes(model: Model, arguments: list[str]) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for argument in arguments:
        name, _, text = argument.rpartition("=")
        bare = text.strip("[]() ").removesuffix(",")  # As Python prints (3,).
        sizes = re.split(r"\s*[,xX\u00d7]\s*", bare) if bare else []
        if not all(size.isdecimal() for size in sizes):
            raise InputError(
                f'bad --shape "{argument}"; write sizes as in --shape NAME=1,3,224,224'
            )
        name = name or _only_input(model, f"--shape NAME={text}")
        if name in shapes:
            raise InputError(f'input "{name}" has two shapes; pass --shape once for it')
        shapes[name] = tuple(map(int, sizes))
    return shapes


def _parse_dims(model: Model, arguments: list[str]) -> dict[str, int]:
    axes = {axis for spec in model.inputs for axis in spec.shape or () if isinstance(axis, str)}
    dims = {}
    for argument in arguments:
        name, _, size = argument.rpartition("=")
        if name not in axes or not size.isdecimal():
            known = ", ".join(sorted(axes)) or "none, so use --shape"
            raise InputError(
                f'bad --dim "{argument}"; write AXIS=SIZE. The named axes are: {known}'
            )
        dims[name] = int(size)
    return dims


def _default_shape(spec: TensorSpec, dims: dict[str, int]) -> tuple[int, ...]:
    if spec.shape is None:
        raise InputError(f'input "{spec.name}" has no declared shape; pass --shape {spec.name}=...')
    return tuple(s if isinstance(s, int) else dims.get(s or "", 1) for s in spec.shape)


def _unsized_axes(spec: TensorSpec, dims: dict[str, int]) -> list[str]:
    return [
        f'axis "{axis}"' if axis else f'axis {index} of "{spec.name}"'
        for index, axis in enumerate(spec.shape or ())
        if not isinstance(axis, int) and axis not in dims
    ]


def _random(spec: TensorSpec, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[Any]:
    if spec.dtype.kind == "O":
        raise InputError(
            f'input "{spec.name}" holds strings, which cannot be random; pass it with --input'
        )
    try:
        if is_float(spec.dtype):
            return rng.standard_normal(shape, np.float32).astype(spec.dtype)
        # 0 and 1 are valid as token, index and mask. One 1 per row keeps a mask from being empty.
        array = rng.integers(0, 2, shape).astype(spec.dtype)
    except (MemoryError, ValueError):
        raise OutOfMemoryError(
            f'input "{spec.name}" is too large with shape {list(shape)}'
        ) from None
    array[(..., slice(1)) if shape else ()] = 1
    return array


def build(model: Model, arguments: argparse.Namespace) -> Inputs:
    """Beside files, only inputs with a --shape are random: a misnamed file must be an error."""
    specs = {spec.name: spec for spec in model.inputs + model.optional_inputs}
    for spec in model.inputs:
        if spec.is_sequence or spec.key_dtype is not None:
            kind = "sequence" if spec.is_sequence else "map"
            raise UnsupportedError(
                f'input "{spec.name}" is a {kind}, which only Python and C++ can pass'
            )
    inputs = Inputs()
    for argument in arguments.input:
        _add_file(inputs, model, *_split_name(model, argument))
    for name in inputs.arrays.keys() & specs.keys():
        inputs.arrays[name] = as_input(inputs.arrays[name], specs[name])

    shapes = _parse_shapes(model, arguments.shape)
    dims = _parse_dims(model, arguments.dim)
    if unknown := sorted(shapes.keys() - specs.keys()):
        raise InputError(
            f'the model has no input "{unknown[0]}"; its inputs are: {", ".join(specs)}'
        )
    if dims and arguments.input:
        raise InputError("--dim is for random inputs; beside --input, use --shape NAME=...")

    rng = np.random.default_rng(arguments.seed)
    if not arguments.input:
        for spec in model.inputs:
            if spec.name not in shapes:
                shapes[spec.name] = _default_shape(spec, dims)
                inputs.defaulted_axes += _unsized_axes(spec, dims)
    inputs.defaulted_axes = list(dict.fromkeys(inputs.defaulted_axes))
    for name, spec in specs.items():
        if name in shapes:
            inputs.add(name, _random(spec, shapes[name], rng), "random")
    return inputs
