"""What `infini generate` does."""

from __future__ import annotations

import argparse
import re
import sys
import warnings
from dataclasses import fields

import infini
from infini.cli import terminal
from infini.generation.api import start
from infini.generation.extra import require_transformers
from infini.generation.sampling import Sampling
from infini.generation.stream import Limits

_ENDINGS = {"max_tokens": "stopped at --max-tokens", "context": "the model's context is full"}


def generate(arguments: argparse.Namespace) -> None:
    answer = _start(arguments)
    try:
        _stream(answer)
    except KeyboardInterrupt:
        _report(answer)
        raise
    _report(answer)


def _start(arguments: argparse.Namespace) -> infini.Generation:
    sampling = Sampling(
        **{field.name: getattr(arguments, field.name) for field in fields(Sampling)}
    )
    limits = Limits(arguments.max_tokens, arguments.stop)
    _import_transformers()
    prompt = arguments.prompt
    if arguments.system is not None:
        prompt = [
            {"role": "system", "content": arguments.system},
            {"role": "user", "content": prompt},
        ]
    with warnings.catch_warnings(record=True) as caught:
        answer = start(
            arguments.model,
            prompt,
            False if arguments.raw else None,
            sampling,
            limits,
            file=arguments.file,
            device=arguments.device,
            threads=arguments.threads,
            weights=arguments.weights,
            precision=arguments.precision,
        )
    for warning in caught:
        terminal.complain(f"warning: {warning.message}")
    return answer


def _import_transformers() -> None:
    """Hides PyTorch from it, which it would otherwise spend seconds and 600 MB importing.

    It remembers that for the rest of the process, so only the command may do this.
    """
    if {"torch", "transformers"}.isdisjoint(sys.modules):
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            require_transformers().logging.set_verbosity_error()
        finally:
            del sys.modules["torch"]


def _stream(answer: infini.Generation) -> None:
    """However it ends, what follows starts on a new line."""
    line_is_open = False
    try:
        for piece in answer:
            line_is_open = not piece.endswith("\n")
            print(_printable(piece) if sys.stdout.isatty() else piece, end="", flush=True)
    finally:
        if line_is_open:
            print(flush=True)


def _printable(text: str) -> str:
    return re.sub(r"[^\n\t]+", lambda match: terminal.escaped(match[0]), text)


def _report(answer: infini.Generation) -> None:
    parts = [
        _rate("prompt", len(answer.prompt_tokens), answer.prompt_tokens_per_second),
        _rate("answer", len(answer.tokens), answer.tokens_per_second),
    ]
    if answer.stop_reason in _ENDINGS:
        parts.append(_ENDINGS[answer.stop_reason])
    print("; ".join(parts), file=sys.stderr)


def _rate(name: str, count: int, per_second: float | None) -> str:
    text = f"{name}: {count} token{'' if count == 1 else 's'}"
    return text if per_second is None else f"{text}, {per_second:.1f} tokens/s"
