"""Reads and writes .npy and .npz files, and reads ONNX's .pb files."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from infini import Error, InputError, UnsupportedError
from infini._tensors import is_native
from infini.cli import onnx_data

_SUFFIX = ".npy"
_ZIP_MAGIC = b"PK"
# A zip file has room for 65,535 bytes of a name, and a character takes up to four.
_LONGEST_NAME = 16000

#: The one array of an .npy or .pb file, or the named ones of an .npz file.
Content: TypeAlias = onnx_data.NamedTensor | dict[str, NDArray[Any]]


def read(path: str) -> Content:
    """Tells the kind of file by its first bytes, since a pipe has no suffix."""
    try:
        with open(path, "rb") as file:
            return _parse(file)
    except UnsupportedError:
        raise
    except Error as error:
        reason = str(error)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        reason = f"{error.strerror}; check the path"
    except Exception as error:  # What NumPy and zipfile raise for damage has no narrower base.
        reason = f"{str(error).rstrip('.') or type(error).__name__}; write it with numpy.save"
    raise InputError(f'cannot read "{path}": {reason}')


def _parse(file: IO[bytes]) -> Content:
    start = file.read(len(np.lib.format.MAGIC_PREFIX))
    if not start:
        raise InputError("it is empty")
    if onnx_data.may_be_tensor(start) and (tensor := onnx_data.parse(start + file.read())):
        return tensor
    if not start.startswith((np.lib.format.MAGIC_PREFIX, _ZIP_MAGIC)):
        raise InputError(
            "it is no .npy, .npz or .pb file of a tensor; convert text, images and other "
            "formats with numpy.save"
        )
    if not file.seekable():
        file = io.BytesIO(start + file.read())
    file.seek(0)
    if start.startswith(_ZIP_MAGIC):
        return _read_archive(file)
    return onnx_data.NamedTensor("", _read_array(file))


def _read_archive(file: IO[bytes]) -> dict[str, NDArray[Any]]:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        if any(name.endswith("/data.pkl") for name in names):
            raise InputError("it is a PyTorch file; write it with numpy.save(path, tensor.numpy())")
        if others := [name for name in names if not name.endswith(_SUFFIX)]:
            raise InputError(
                f'it holds "{others[0]}", which is no array; write it with numpy.savez'
            )
        return {name.removesuffix(_SUFFIX): _read_array(archive.open(name)) for name in names}


def _read_array(file: IO[bytes]) -> NDArray[Any]:
    array = np.lib.format.read_array(file, allow_pickle=False)
    if file.read(1):
        raise InputError(
            "more data follows its array; put several arrays in one file with numpy.savez"
        )
    return array


def _labelled(outputs: Mapping[str, Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in outputs.items():
        if isinstance(value, list):
            yield from ((f"{name}.{index}", element) for index, element in enumerate(value))
        elif value is not None:
            yield name, value


def _storable(name: str) -> str:
    stored = name.encode(errors="backslashreplace").decode()
    return stored.replace("\0", r"\x00")[:_LONGEST_NAME]


def named_for_saving(outputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Gives each array a name of its own, by which numpy.load finds it.

    The elements of a sequence are NAME.0 and so on. A name that is taken gets underscores.
    """
    tensors = {name: value for name, value in outputs.items() if isinstance(value, np.ndarray)}
    named: dict[str, NDArray[Any]] = {}

    def is_taken(name: str, array: NDArray[Any]) -> bool:
        if name in named or tensors.get(name, array) is not array:
            return True
        # NumPy answers to "y.npy" with the array "y", if there is one.
        stem = name.removesuffix(_SUFFIX)
        return name + _SUFFIX in named or (stem != name and (stem in tensors or stem in named))

    for label, array in _labelled(outputs):
        name = _storable(label)
        while is_taken(name, array):
            name += "_"
        named[name] = array
    return named


def write(file: IO[bytes], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Writes an .npz file. The parameters of numpy.savez would clash with an array named "file"."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            stored = array if is_native(array.dtype) else array.astype(np.float32)
            if array.dtype.kind == "O":  # Objects would need pickle.
                stored = array.astype(str)
            with archive.open(name + _SUFFIX, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, stored)
