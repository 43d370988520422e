"""The packages of the `generate` extra."""

from __future__ import annotations

import importlib
from types import ModuleType

from infini._core import Error


def require(name: str) -> ModuleType:
    """Imports a module of the extra, or says how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Error(
            f"generating text needs {name.partition('.')[0]} ({error}); "
            'install it with: pip install "infini-stack[generate]"'
        ) from None
