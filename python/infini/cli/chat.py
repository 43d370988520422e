"""What `infini chat` does."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Iterator

import infini
from infini.cli import terminal, text_models
from infini.generation.answer import Limits
from infini.generation.api import start
from infini.generation.request import Request
from infini.generation.tokenizer import ContextError

_HELP = "Ctrl-C stops an answer, /reset starts a new conversation, and /exit or Ctrl-D ends."


def chat(arguments: argparse.Namespace) -> None:
    sampling = text_models.sampling(arguments)
    limits = Limits(arguments.max_tokens, arguments.stop)
    options = text_models.load_options(arguments)
    text_models.import_transformers()
    model = text_models.load(arguments, options)
    if text_models.is_follower(options):
        text_models.follow(model)
        return
    if not model._tokenizer.has_chat_template:
        raise infini.InputError("the model has no chat template; use infini generate")

    opening = [] if arguments.system is None else [{"role": "system", "content": arguments.system}]
    messages = opening
    for line in _lines():
        if line.strip() == "/reset":
            messages = opening
            continue
        asked = [*messages, {"role": "user", "content": line}]
        try:
            with text_models.warnings_shown():
                answer = start(model, Request(asked, True, sampling, limits))
        except infini.InputError as error:
            is_full = isinstance(error, ContextError) and messages != opening
            terminal.complain(f"{error}{', or type /reset' if is_full else ''}")
            if not sys.stdin.isatty():
                raise SystemExit(1) from None
            continue
        messages = [*asked, {"role": "assistant", "content": _show(answer)}]


def _lines() -> Iterator[str]:
    is_terminal = sys.stdin.isatty()
    if is_terminal:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401, PLC0415 - it gives input() editing and a history
        print(_HELP, file=sys.stderr)
    while True:
        try:
            line = input("> " if is_terminal else "")
        except EOFError:
            return
        except KeyboardInterrupt:
            if not is_terminal:
                raise
            line = "/help"
        if line.strip() == "/exit":
            return
        if line.strip() == "/help":
            print(_HELP, file=sys.stderr)
        elif line.strip():
            yield line


def _show(answer: infini.Generation) -> str:
    """An answer that is interrupted stays in the conversation, as far as it was shown."""
    pieces: list[str] = []
    try:
        text_models.stream(answer, pieces)
    except KeyboardInterrupt:
        if not sys.stdin.isatty():
            raise
    if ending := text_models.ENDINGS.get(answer.stop_reason or ""):
        print(f"({ending})", file=sys.stderr)
    return "".join(pieces)
