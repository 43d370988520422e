"""Loads a conda environment's C++ library on import, which must come before that of `_core`.

A process has one libstdc++: the first that is loaded. `_core` would bring the system's, and the
environment's own packages, such as PyTorch, may need a newer one.
"""

import importlib.util
import os
import re
import sys

_NAME = "libstdc++.so.6"


def _version(file_name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", file_name)]


def _version_of_build() -> list[int]:
    core = importlib.util.find_spec("infini._core")
    if core is None or core.origin is None:
        raise ImportError("infini has not been built; install it with pip")
    with open(os.path.join(os.path.dirname(core.origin), "cxx_library.txt")) as record:
        return _version(record.read())


def _load_from_conda(prefix: str) -> None:
    library = os.path.realpath(os.path.join(prefix, "lib", _NAME))
    if not (os.path.isdir(os.path.join(prefix, "conda-meta")) and os.path.isfile(library)):
        return
    if _version(os.path.basename(library)) < _version_of_build():
        return  # Then the system's is the newer one, and serves everyone.
    import ctypes  # noqa: PLC0415 - some other builds of Python lack it

    try:
        ctypes.CDLL(_NAME, os.RTLD_NOLOAD)
    except OSError:  # None is loaded yet.
        ctypes.CDLL(library)


_load_from_conda(sys.base_prefix)
