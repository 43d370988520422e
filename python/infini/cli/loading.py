"""Loads the command's model, from a file or a pipe, and shows how a long load is going."""

from __future__ import annotations

import argparse
import contextlib
import os
import stat
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

import infini
from infini._loading import Progress
from infini.cli.terminal import complain

_QUIET_SECONDS = 1.0
_ERASE_LINE = "\r\x1b[K"


def source_of(arguments: argparse.Namespace) -> str | bytes:
    """The path, or the bytes of a pipe. That can be read only once, so they are kept."""
    if "source" not in arguments:
        arguments.source = arguments.model
        with contextlib.suppress(OSError, ValueError):  # The load tells of a bad path.
            if stat.S_ISFIFO(os.stat(arguments.model).st_mode):
                with open(arguments.model, "rb") as pipe:
                    arguments.source = pipe.read()
    source: str | bytes = arguments.source
    return source


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress | None]:
    """Keeps one line of a terminal up to date after the first second, and erases it at the end."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
    start, is_shown = time.monotonic(), False

    def show(phase: str, done: int, total: int) -> None:
        nonlocal is_shown
        seconds = time.monotonic() - start
        if seconds >= _QUIET_SECONDS:
            is_shown = True
            count = f" {done}/{total}" if total else ""
            line = f"{_ERASE_LINE}loading: {phase}{count}, {seconds:.0f} s"
            print(line, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if is_shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def options_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """As `infini.load` takes them."""
    return {
        "device": arguments.device,
        "threads": arguments.threads,
        "optimize": not arguments.no_optimize,
        "fallback": not arguments.no_fallback,
        "precision": arguments.precision,
        "tf32": arguments.tf32,
        "capture_graphs": not arguments.no_graphs,
        "prefer": arguments.prefer,
    }


def load(arguments: argparse.Namespace) -> infini.Model:
    source = source_of(arguments)
    with warnings.catch_warnings(record=True) as caught, showing_progress() as progress:
        model = infini.load(source, progress=progress, **options_of(arguments))
    for warning in caught:
        complain(f"warning: {warning.message}")
    return model
