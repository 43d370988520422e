"""Turns prompts into token ids, and ids into text."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping, Sequence

from infini._core import Error, InputError, ModelError
from infini.generation.chat import Chat, Message
from infini.generation.extra import reason
from infini.generation.settings import Settings

Prompt = str | Sequence[Message]

_BYTE_TOKEN = re.compile(r"<0x[0-9A-Fa-f]{2}>")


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
        if not isinstance(message, Mapping) or not all(
            isinstance(message.get(key), str) for key in ("role", "content")
        ):
            raise InputError(
                f'message {index} must be like {{"role": "user", "content": "Hello"}}, '
                f"but is {message!r}"
            )
        _check_unicode(message["content"])
    if not prompt[-1]["content"]:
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
        self.stop_ids = settings.stop_ids

    def encode_prompt(self, prompt: Prompt, chat: bool | None) -> list[int]:
        """Returns ids that leave room for an answer. The prompt has passed `check_prompt`."""
        if isinstance(prompt, str) and (self._chat is not None if chat is None else chat):
            prompt = [{"role": "user", "content": prompt}]
        try:
            with self._encoding:
                ids = self._encode(prompt)
        except Error:
            raise
        except Exception as error:  # The library raises this very type.
            raise ModelError(f"the tokenizer cannot encode the prompt: {reason(error)}") from None

        if not ids:
            raise InputError("the prompt is empty: it has no tokens")
        if self.context_length is not None and len(ids) >= self.context_length:
            raise InputError(
                f"the prompt has {len(ids)} tokens, but the model's context holds "
                f"{self.context_length}, and the answer needs at least one; shorten the prompt"
            )
        return ids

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

    def _encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return list(self._tokenizer.encode(prompt, verbose=False))
        if self._chat is None:
            raise InputError("the model has no chat template; pass plain text for it to continue")
        return self._chat.encode(prompt)
