"""Turns prompts into token ids, and ids into text."""

from __future__ import annotations

import functools
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from infini._core import Error, InputError, ModelError
from infini.generation.chat import Chat, Message
from infini.generation.extra import reason, require
from infini.generation.settings import Settings

Prompt = str | Sequence[Message]

_BYTE_TOKEN = re.compile(r"<0x[0-9A-Fa-f]{2}>")
#: Few texts have more characters for each token.
_CHARACTERS_PER_TOKEN = 16


class ContextError(InputError):
    """A text has more tokens than the model can take."""


def check_prompt(prompt: object, chat: object) -> None:
    """Checks what can be checked without a model."""
    if chat is not None and not isinstance(chat, bool):
        raise InputError(f"chat must be True, False or None, but is {chat!r}")
    if not isinstance(prompt, str | list | tuple):
        raise InputError(
            f"the prompt must be text or a list of messages, not {type(prompt).__name__}"
        )
    if not prompt:
        raise InputError("the prompt is empty")
    if isinstance(prompt, str):
        _check_unicode(prompt)
        return

    if chat is False:
        raise InputError("a list of messages needs the chat template; pass text with chat=False")
    for index, message in enumerate(prompt):
        fields = message if isinstance(message, Mapping) else {}
        content = fields.get("content") or "" if fields.get("tool_calls") else fields.get("content")
        if not (isinstance(fields.get("role"), str) and isinstance(content, str)):
            raise InputError(
                f'message {index} must be like {{"role": "user", "content": "Hello"}}, '
                f"but is {message!r}"
            )
        _check_unicode(content)
    if not prompt[-1].get("content") and prompt[-1]["role"] != "tool":
        raise InputError("the prompt is empty: its last message has no content")


def _check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"the prompt is not valid Unicode: {error}") from None


class Tokenizer:
    """A checkpoint's tokenizer, and the limits that are counted in its tokens."""

    def __init__(self, settings: Settings) -> None:
        self._tokenizer = tokenizer = settings.tokenizer
        self._chat = None if tokenizer.chat_template is None else Chat(tokenizer)
        self._encoding = threading.Lock()  # Each call of transformers sets the tokenizer's options.
        added = tokenizer.added_tokens_decoder
        self._special_ids = {token for token, entry in added.items() if entry.special}
        self.context_length = settings.context_length
        self._remedy = "shorten the prompt"
        self.stop_ids = settings.stop_ids
        self.has_chat_template = self._chat is not None
        self.size = len(tokenizer)
        #: The ids of the added tokens that are not special, and are spelled as <think> is.
        self.tag_tokens: dict[str, int] = {
            entry.content: token
            for token, entry in added.items()
            if not entry.special and entry.content.startswith("<") and entry.content.endswith(">")
        }

    def encode_prompt(
        self,
        prompt: Prompt,
        chat: bool | None,
        tools: Sequence[Any] | None = None,
        thinking: bool | None = None,
    ) -> list[int]:
        """Returns ids that leave room for an answer. The prompt has passed `check_prompt`."""
        if isinstance(prompt, str) and (self._chat is not None if chat is None else chat):
            prompt = [{"role": "user", "content": prompt}]
        try:
            with self._encoding:
                ids = self._encode(prompt, tools, thinking)
        except Error:
            raise
        except Exception as error:  # The library raises this very type.
            raise ModelError(f"the tokenizer cannot encode the prompt: {reason(error)}") from None

        self.check_length(len(ids))
        return ids

    def fit_to_cache(self, tokens: int) -> None:
        """The KV cache may hold fewer tokens than the model could take."""
        if self.context_length is not None and tokens < self.context_length:
            self._remedy = "shorten the prompt, or raise cache_bytes or --cache-size"
        self.context_length = tokens

    def check_length(self, count: int, at_least: bool = False) -> None:
        """For a prompt of so many tokens."""
        if count == 0:
            raise InputError("the prompt is empty: it has no tokens")
        if self.context_length is not None and count >= self.context_length:
            raise ContextError(
                f"the prompt has {'over ' * at_least}{count} tokens, but the model's context holds "
                f"{self.context_length}, and the answer needs at least one; {self._remedy}"
            )

    @functools.cached_property
    def for_grammars(self) -> Any:
        """llguidance's view of it, which takes up to a second to make."""
        adapter = require("llguidance.hf")
        stop_ids = sorted(token for token in self.stop_ids if 0 <= token < self.size)
        try:
            with self._encoding:
                return adapter.from_tokenizer(self._tokenizer, eos_token=stop_ids or None)
        except ValueError as error:
            raise ModelError(f"llguidance cannot read the tokenizer: {reason(error)}") from None

    def bytes_of(self, token: int) -> bytes:
        """They need not be whole characters."""
        return bytes(self.for_grammars.decode_bytes([token])) if token < self.size else b""

    def decode(self, ids: Sequence[int]) -> str:
        # The clean-up would take back spaces that have been given out already.
        text: str = self._tokenizer.decode(
            ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return text

    def has_text(self, token: int) -> bool:
        """False for special tokens, and for the rows that pad a model's vocabulary."""
        return token not in self._special_ids and self._spelling(token) is not None

    def is_byte(self, token: int) -> bool:
        """Whether it is one of SentencePiece's tokens for a single byte."""
        return _BYTE_TOKEN.fullmatch(self._spelling(token) or "") is not None

    def _spelling(self, token: int) -> str | None:
        spelling: str | None = self._tokenizer.convert_ids_to_tokens(token)
        return spelling

    def _check_start(self, text: str) -> None:
        """Refuses a text that is far too long, without the seconds that encoding it all takes."""
        if self.context_length is None:
            return
        start = text[: _CHARACTERS_PER_TOKEN * self.context_length]
        if len(start) == _CHARACTERS_PER_TOKEN * self.context_length:
            count = len(self._tokenizer.encode(start, verbose=False))
            if count > 2 * self.context_length:
                self.check_length(self.context_length, at_least=True)

    def _encode(
        self, prompt: Prompt, tools: Sequence[Any] | None, thinking: bool | None
    ) -> list[int]:
        if isinstance(prompt, str):
            self._check_start(prompt)
            return list(self._tokenizer.encode(prompt, verbose=False))
        if self._chat is None:
            raise InputError("the model has no chat template; pass plain text for it to continue")
        return self._chat.encode(prompt, tools, thinking, self._check_start)
