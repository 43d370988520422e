"""What `infini generate` does."""

from __future__ import annotations

import argparse
import sys

import infini
from infini.cli import text_models
from infini.generation.answer import Limits
from infini.generation.api import start
from infini.generation.request import Request


def generate(arguments: argparse.Namespace) -> None:
    request, options = _request(arguments), text_models.load_options(arguments)
    text_models.import_transformers()
    if text_models.is_follower(options):
        text_models.follow(text_models.load(arguments, options))
        return
    with text_models.warnings_shown():
        answer = start(arguments.model, request, arguments.file, options)
    try:
        text_models.stream(answer, [])
    except KeyboardInterrupt:
        _report(answer)
        raise
    _report(answer)


def _request(arguments: argparse.Namespace) -> Request:
    sampling = text_models.sampling(arguments)
    limits = Limits(arguments.max_tokens, arguments.stop)
    prompt = arguments.prompt
    if arguments.system is not None:
        prompt = [
            {"role": "system", "content": arguments.system},
            {"role": "user", "content": prompt},
        ]
    return Request(prompt, False if arguments.raw else None, sampling, limits)


def _report(answer: infini.Generation) -> None:
    parts = [
        _rate("prompt", len(answer.prompt_tokens), answer.prompt_tokens_per_second),
        _rate("answer", len(answer.tokens), answer.tokens_per_second),
    ]
    if answer.stop_reason in text_models.ENDINGS:
        parts.append(text_models.ENDINGS[answer.stop_reason])
    print("; ".join(parts), file=sys.stderr)


def _rate(name: str, count: int, per_second: float | None) -> str:
    text = f"{name}: {count} token{'' if count == 1 else 's'}"
    return text if per_second is None else f"{text}, {per_second:.1f} tokens/s"
