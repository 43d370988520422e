"""What `infini generate`, `infini chat` and `infini serve` share."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import infini
from infini.cli import terminal
from infini.generation.backend import LoadOptions
from infini.generation.encoder import TextEncoder
from infini.generation.extra import require_transformers
from infini.generation.sampling import Sampling

ENDINGS = {"max_tokens": "stopped at --max-tokens", "context": "the model's context is full"}


def sampling(arguments: argparse.Namespace) -> Sampling:
    return Sampling(**_fields_of(Sampling, arguments))


def load_options(arguments: argparse.Namespace) -> LoadOptions:
    """Under mpiexec, the model is split over its ranks."""
    is_launched = any(
        os.environ.get(name, "1") != "1" for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
    )
    group = infini.distributed.init(arguments.rank_timeout) if is_launched else None
    return LoadOptions(**_fields_of(LoadOptions, arguments), group=group)


def is_follower(options: LoadOptions) -> bool:
    return options.group is not None and options.group.rank > 0


def follow(model: infini.TextModel | TextEncoder) -> None:
    """mpiexec signals all ranks, but rank 0 says when they end."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    model.follow()


def load(arguments: argparse.Namespace, options: LoadOptions) -> infini.TextModel:
    return infini.load_text_model(arguments.model, file=arguments.file, **vars(options))


def _fields_of(kind: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    names = (field.name for field in fields(kind))
    return {name: getattr(arguments, name) for name in names if name in arguments}


def import_transformers() -> None:
    """Hides PyTorch from it, which it would otherwise spend seconds and 600 MB importing.

    It remembers that for the rest of the process, so only a command may do this.
    """
    if {"torch", "transformers"}.isdisjoint(sys.modules):
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            require_transformers().logging.set_verbosity_error()
        finally:
            del sys.modules["torch"]


@contextlib.contextmanager
def warnings_shown() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in caught:
        terminal.complain(f"warning: {warning.message}")


def stream(answer: infini.Generation, shown: list[str]) -> None:
    """Prints the pieces and adds them to the list. However it ends, a new line starts."""
    try:
        for piece in answer:
            shown.append(piece)
            print(_printable(piece) if sys.stdout.isatty() else piece, end="", flush=True)
    finally:
        if shown and not shown[-1].endswith("\n"):
            print(flush=True)


def _printable(text: str) -> str:
    return re.sub(r"[^\n\t]+", lambda match: terminal.escaped(match[0]), text)
