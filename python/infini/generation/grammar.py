"""Holds an answer to a JSON schema, or its tool calls to their tools' schemas, with llguidance."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import InputError, ModelError
from infini.generation.extra import require
from infini.generation.tokenizer import Tokenizer
from infini.generation.tools import CLOSING, OPENING, Tools

# With free white space, a weak model may write nothing else.
_JSON_STYLE = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
# Forced text would be encoded as a whole, and become a control token where it spells one.
_OPTIONS = '%llguidance {"no_forcing": true}'


class Grammar:
    """It serves one answer."""

    def __init__(
        self, tokenizer: Tokenizer, schema: Mapping[str, Any] | None, tools: Tools | None
    ) -> None:
        matcher_type = require("llguidance").LLMatcher
        rules = [] if schema is None else [f"answer: {_json_rule(schema)}"]
        if tools is None:
            rules.insert(0, "start: answer")
        else:
            rules = [_start_rule(tools, schema is not None), *_call_rules(tokenizer, tools), *rules]
        grammar = matcher_type.grammar_from_lark("\n".join([_OPTIONS, *rules]))
        self._matcher = matcher_type(tokenizer.for_grammars, grammar, log_level=0)
        self._matcher.compute_bitmask()  # Only this shows that no answer fits.
        if self._matcher.is_error():
            raise InputError(f"the JSON schema cannot be used: {self._fault()}")

    def restrict(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        """Gives minus infinity to the tokens that cannot come next. NaN stays."""
        mask = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        is_allowed = np.unpackbits(mask, count=len(logits), bitorder="little").view(bool)
        return np.where(is_allowed | np.isnan(logits), logits, np.float32(-np.inf))

    def ends_with(self, token: int) -> bool:
        """Takes the next token, and tells whether nothing may follow it."""
        self._matcher.consume_token(token)
        self._check()
        return bool(self._matcher.is_stopped())

    def _check(self) -> None:
        if self._matcher.is_error():
            raise ModelError(f"the answer cannot follow the JSON schema: {self._fault()}")

    def _fault(self) -> str:
        """The lines after the first quote the whole grammar."""
        return str(self._matcher.get_error()).partition("\n")[0]


def _json_rule(schema: Mapping[str, Any]) -> str:
    try:
        return f"%json {json.dumps({**schema, 'x-guidance': _JSON_STYLE}, allow_nan=False)}"
    except (TypeError, ValueError) as error:
        raise InputError(f"a JSON schema must be a dict of JSON values: {error}") from None


def _start_rule(tools: Tools, has_schema: bool) -> str:
    calls = 'opening call ("\\n"? opening call)*' if tools.may_repeat else "opening call"
    if tools.is_required:
        return f"start: {calls}"
    if has_schema:
        return f"start: answer | {calls}"
    if tools.may_repeat:
        return "start: (prose_and_opening call)* prose"
    return "start: prose_and_opening call | prose"


def _call_rules(tokenizer: Tokenizer, tools: Tools) -> list[str]:
    """To llguidance, a tag that is an added token is not its text, so both are allowed."""
    tags = {text: f"<[{token}]>" for text, token in tokenizer.tag_tokens.items()}

    def either(text: str) -> str:
        return json.dumps(text) + (f" | {tags[text]}" if text in tags else "")

    def call(name: str, schema: Mapping[str, Any]) -> str:
        start = f'{{"name": {json.dumps(name, ensure_ascii=False)}, "arguments": '
        return f'{json.dumps(start)} {_json_rule(schema)} "}}"'

    others = " | ".join(rule for text, rule in tags.items() if text not in (OPENING, CLOSING))
    calls = [call(name, schema) for name, schema in tools.callable.items()]
    return [
        r"TEXT: /(.|\n)*/",
        f"tagged: (TEXT ({others}))*" if others else 'tagged: ""',
        "prose: tagged TEXT",
        f"text_and_opening[lazy]: TEXT {json.dumps(OPENING)}",
        "prose_and_opening: tagged text_and_opening"
        + (f" | prose {tags[OPENING]}" if OPENING in tags else ""),
        f"opening: {either(OPENING)}",
        f'call: "\\n"? ({" | ".join(f"call_{n}" for n in range(len(calls)))}) "\\n"? closing',
        *(f"call_{index}: {rule}" for index, rule in enumerate(calls)),
        f"closing: {either(CLOSING)}",
    ]
