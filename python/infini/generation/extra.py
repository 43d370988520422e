"""The packages of the `generate` and `serve` extras."""

from __future__ import annotations

import importlib
import logging
from types import ModuleType

from infini._core import UnsupportedError

_PURPOSES = {"generate": "generating text", "serve": "serving"}


def require(name: str, extra: str = "generate") -> ModuleType:
    """Imports a module of the extra, or says how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise UnsupportedError(
            f"{_PURPOSES[extra]} needs {name.partition('.')[0]} ({error}); "
            f'install it with: pip install "infini-stack[{extra}]"'
        ) from None


def require_transformers() -> ModuleType:
    """Imports it without its notice that models need PyTorch, which is not so here."""

    def is_shown(record: logging.LogRecord) -> bool:
        return "PyTorch was not found" not in record.getMessage()

    logger = logging.getLogger("transformers")
    logger.addFilter(is_shown)
    try:
        return require("transformers")
    finally:
        logger.removeFilter(is_shown)


def reason(error: Exception) -> str:
    """All of a package's message, on one line. The remedy often comes last."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
