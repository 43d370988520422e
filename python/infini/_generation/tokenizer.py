"""Turns prompts into token ids, and ids into text."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from infini._core import Error
from infini._generation.chat import Message, render
from infini._generation.checkpoint import Checkpoint
from infini._generation.extra import require
from infini._generation.settings import read_settings, read_text

Prompt = str | Sequence[Message]

_BYTE_TOKEN = re.compile(r"<0x[0-9A-Fa-f]{2}>")


def check_prompt(prompt: object, chat: object) -> None:
    """Checks what can be checked without a model."""
    if chat is not None and not isinstance(chat, bool):
        raise Error(f"chat must be True, False or None, but is {chat!r}")
    if not isinstance(prompt, str | list | tuple):
        raise Error(f"the prompt must be text or a list of messages, not {type(prompt).__name__}")
    if not prompt:
        raise Error("the prompt is empty")
    if isinstance(prompt, str):
        return

    if chat is False:
        raise Error("a list of messages needs the chat template; pass text with chat=False")
    for index, message in enumerate(prompt):
        if not isinstance(message, Mapping) or not all(
            isinstance(message.get(key), str) for key in ("role", "content")
        ):
            raise Error(
                f'message {index} must be like {{"role": "user", "content": "Hello"}}, '
                f"but is {message!r}"
            )
    if not prompt[-1]["content"]:
        raise Error("the prompt is empty: its last message has no content")


class Tokenizer:
    """A checkpoint's tokenizer with its settings: all that it has but the weights."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        library = require("tokenizers")
        self._settings = settings = read_settings(checkpoint)
        path = checkpoint.find("tokenizer.json")
        if path is None:
            raise Error(
                f'"{checkpoint.name}" has no tokenizer.json; copy it from the original checkpoint, '
                "or write it with transformers: "
                "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)"
            )
        text = read_text(path)
        try:
            self._tokenizer = library.Tokenizer.from_str(text)
        except Exception as error:  # The library raises this very type.
            raise Error(f'"{path}" is not a valid tokenizer: {error}') from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

        added = self._tokenizer.get_added_tokens_decoder()
        self._special_ids = {token for token, entry in added.items() if entry.special}
        self.context_length = settings.context_length
        self.stop_ids = settings.stop_ids
        end = self._tokenizer.token_to_id(settings.special_tokens.get("eos_token", ""))
        if end is not None:
            self.stop_ids |= {end}

    def encode_prompt(self, prompt: Prompt, chat: bool | None) -> list[int]:
        """Returns ids that leave room for an answer. The prompt has passed `check_prompt`."""
        if chat is None:
            chat = self._settings.chat_template is not None
        if isinstance(prompt, str) and not chat:
            ids = self._encode(prompt, add_special_tokens=True)
        else:
            # The template writes any beginning-of-text token itself.
            ids = self._encode(self._as_chat(prompt), add_special_tokens=False)

        if not ids:
            raise Error("the prompt is empty: it has no tokens")
        if self.context_length is not None and len(ids) >= self.context_length:
            raise Error(
                f"the prompt has {len(ids)} tokens, but the model's context holds "
                f"{self.context_length}, and the answer needs at least one; shorten the prompt"
            )
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._tokenizer.decode(ids, skip_special_tokens=True)
        return text

    def has_text(self, token: int) -> bool:
        """False for special tokens, and for the rows that pad a model's vocabulary."""
        return token not in self._special_ids and self._tokenizer.id_to_token(token) is not None

    def is_byte(self, token: int) -> bool:
        """Whether it is one of SentencePiece's tokens for a single byte. It must have text."""
        return _BYTE_TOKEN.fullmatch(self._tokenizer.id_to_token(token)) is not None

    def _as_chat(self, prompt: Prompt) -> str:
        template = self._settings.chat_template
        if template is None:
            raise Error("the model has no chat template; pass plain text for it to continue")
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return render(template, list(messages), self._settings.special_tokens)

    def _encode(self, text: str, add_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Error(f"the prompt is not valid Unicode: {error}") from None
        try:
            return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)
        except Exception as error:  # The library raises this very type.
            raise Error(f"the tokenizer cannot encode the prompt: {error}") from None
