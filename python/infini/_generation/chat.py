"""Renders chat templates with the options and helpers that transformers gives them."""

from __future__ import annotations

import functools
import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from infini._core import Error
from infini._generation.extra import require

Message = Mapping[str, Any]

# {% generation %} marks the assistant's words for training, and renders as its body.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})")


def render(template: str, messages: Sequence[Message], special_tokens: Mapping[str, str]) -> str:
    """Returns the conversation, up to where the assistant's answer starts."""
    environment = _environment()
    try:
        text: str = _compiled(environment, template).render(
            messages=messages,
            add_generation_prompt=True,
            tools=None,
            documents=None,
            **special_tokens,
        )
    except Exception as error:  # A template's expressions can raise anything.
        raise Error(f"the model's chat template failed: {type(error).__name__}: {error}") from None
    return text


@functools.cache
def _environment() -> Any:
    """A sandbox, since a template is code that came with a download."""
    environment = require("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_refuse, strftime_now=time.strftime)
    return environment


@functools.lru_cache(maxsize=8)
def _compiled(environment: Any, template: str) -> Any:
    return environment.from_string(_GENERATION_TAG.sub(r"\1with\2", template))


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML and sorts keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
