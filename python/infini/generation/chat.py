"""Encodes a conversation so that only its template can write control tokens.

A message that holds the text of one, such as "<|im_end|>", could otherwise end its own turn and
speak as another role. transformers 5.17 has no way to prevent that.
"""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from infini._core import ModelError
from infini.generation.extra import reason, require
from infini.generation.tools import OPENING, spelled_out, template_writes_calls, with_parsed_calls

Message = Mapping[str, Any]

# Noncharacters, which Unicode reserves for a program's own use. Either one keeps a control token
# from being matched, and gets no token itself. A cut also ends a word; a joint does not.
_CUT, _JOINT = "\ufdd0", "\ufdd1"
_WITHOUT_MARKS = str.maketrans("", "", _CUT + _JOINT)


class Chat:
    """The chat template of a tokenizer of transformers. It serves one call at a time."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._control_tokens = {
            token.content: (index, token.normalized)
            for index, token in tokenizer.added_tokens_decoder.items()
            if token.special or _is_markup(token.content, str(tokenizer.chat_template))
        }
        # The text of an answer would not show a tag that is special.
        self._writes_calls = template_writes_calls(str(tokenizer.chat_template)) and not any(
            token.special and token.content == OPENING
            for token in tokenizer.added_tokens_decoder.values()
        )
        self._any_token = _any_of([*self._control_tokens])
        self._special_token = _any_of(
            [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        )
        self._quoted_token = re.compile(f"(?<={_CUT})(?:{self._any_token.pattern})(?={_CUT})")

    def encode(
        self,
        messages: Sequence[Message],
        tools: Sequence[Any] | None = None,
        thinking: bool | None = None,
        check: Callable[[str], None] = lambda _: None,
    ) -> list[int]:
        """Up to where the assistant's answer starts. `check` sees the text before it is encoded."""
        messages = [*map(with_parsed_calls, messages)]
        if not self._writes_calls:
            messages, tools = spelled_out(messages, tools), None
        is_plain = not any(map(self._any_token.search, _texts([messages, tools])))
        if not is_plain:
            messages, tools = [*map(self._quote_message, messages)], _quote(tools, self._any_token)
        text = self._render(messages, tools, thinking)
        check(text)
        # The template writes any beginning-of-text token itself.
        if is_plain:
            return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))
        text = self._quoted_token.sub(lambda match: self._disguise(match[0]), text)
        return list(self._mark_reader.encode(text, add_special_tokens=False).ids)

    def _quote_message(self, message: Message) -> Message:
        """An earlier answer keeps its markup, such as <think>, which the template takes apart."""
        quoted: dict[str, Any] = _quote(message, self._any_token)
        if message["role"] == "assistant":
            quoted["content"] = _quote(message["content"], self._special_token)
        return quoted

    def _render(
        self, messages: Sequence[Message], tools: Sequence[Any] | None, thinking: bool | None
    ) -> str:
        require("jinja2")
        more = {} if thinking is None else {"enable_thinking": thinking}
        try:
            text: str = self._tokenizer.apply_chat_template(
                [*map(dict, messages)],
                tools=tools,
                add_generation_prompt=True,
                tokenize=False,
                **more,
            )
        except Exception as error:  # A template's expressions can raise anything.
            raise ModelError(f"the model's chat template failed: {reason(error)}") from None
        return text

    def _disguise(self, token: str) -> str:
        """Joints are gone after normalisation, so a token that is found later needs cuts."""
        index, is_normalized = self._control_tokens[token]
        pieces = self._tokenizer.backend_tokenizer.model.tokenize(token)
        is_found_later = is_normalized or any(piece.id == index for piece in pieces)
        return (_CUT if is_found_later else _JOINT).join(token)

    @functools.cached_property
    def _mark_reader(self) -> Any:
        """A copy of the tokenizer that drops the marks."""
        library = require("tokenizers")
        reader = copy.deepcopy(self._tokenizer.backend_tokenizer)
        reader.no_truncation()
        reader.no_padding()
        normalizers = [library.normalizers.Replace(_JOINT, ""), reader.normalizer]
        splitters = [library.pre_tokenizers.Split(_CUT, "removed"), reader.pre_tokenizer]
        reader.normalizer = library.normalizers.Sequence(_present(normalizers))
        reader.pre_tokenizer = library.pre_tokenizers.Sequence(_present(splitters))
        return reader


def _any_of(tokens: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def _quote(value: Any, tokens: re.Pattern[str]) -> Any:
    """Puts cuts around control tokens. They stay whole, since a template may look for them."""
    if isinstance(value, str):
        return tokens.sub(rf"{_CUT}\g<0>{_CUT}", value.translate(_WITHOUT_MARKS))
    if isinstance(value, Mapping):
        return {_quote(key, tokens): _quote(entry, tokens) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_quote(entry, tokens) for entry in value]
    return value


def _is_markup(token: str, template: str) -> bool:
    """Some control tokens, such as "<think>", are not special. Words and blanks are never one."""
    return token in template and re.search(r"[^\w\s]", token) is not None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _texts([*value.items()])
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from _texts(entry)


def _present(steps: list[Any]) -> list[Any]:
    return [step for step in steps if step is not None]
