"""Reads and writes .npy and .npz files."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini import Error
from infini._tensors import is_native


def read(path: str) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """Returns the array of an .npy file, or the named arrays of an .npz file."""
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return dict(loaded)
    except OSError as error:
        raise Error(f'cannot read "{path}": {error.strerror}; check the path') from None
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise Error(
            f'cannot read "{path}": it is not a whole .npy or .npz file of numbers; '
            "write it with numpy.save or numpy.savez"
        ) from None


def write(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Writes an .npz file. An existing file is replaced only by a complete one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        # Not numpy.savez, whose own parameters would clash with an output named "file".
        with zipfile.ZipFile(partial, "w") as archive:
            for name, array in arrays.items():
                stored = array if is_native(array.dtype) else array.astype(np.float32)
                printable = name.encode(errors="backslashreplace").decode()
                with archive.open(f"{printable}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, stored)
        partial.replace(path)
    except OSError as error:
        raise Error(f'cannot write "{path}": {error.strerror}') from None
    finally:
        if os.path.lexists(partial):
            partial.unlink()
