"""Gives out text as soon as later tokens cannot change it."""

from __future__ import annotations

from collections.abc import Sequence

from infini.generation.tokenizer import Tokenizer

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Detokenizer:
    """Its pieces, joined, are the text that tokens add to a prompt. It decodes only the last few.

    A token's text can depend on its neighbours: a character may span several tokens, and
    SentencePiece drops the space before the first one. So the window that is decoded starts at a
    whole character, with tokens whose text is already out.
    """

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int]) -> None:
        self._tokenizer = tokenizer
        self._window = _context(tokenizer, prompt)
        self._sent_tokens = len(self._window)
        self._sent_characters = len(tokenizer.decode(self._window))

    def add(self, token: int) -> str:
        if not self._tokenizer.has_text(token):
            return ""
        self._window.append(token)
        if self._tokenizer.is_byte(token):
            return ""  # One bad byte turns its whole run into replacement characters.

        text = self._tokenizer.decode(self._window)
        whole = text.rstrip(_INCOMPLETE)
        piece = whole[self._sent_characters :]
        if whole == text:
            del self._window[: self._sent_tokens]
            self._sent_tokens = len(self._window)
            self._sent_characters = len(self._tokenizer.decode(self._window))
        else:
            self._sent_characters += len(piece)
        return piece

    def finish(self) -> str:
        """Returns what was held back."""
        return self._tokenizer.decode(self._window)[self._sent_characters :]


def _context(tokenizer: Tokenizer, prompt: Sequence[int]) -> list[int]:
    """A token of whole characters from the prompt, after which the first word keeps its space.

    There is none if the prompt ends in a special token, since a new text starts there.
    """
    if prompt and tokenizer.has_text(prompt[-1]):
        for token in reversed(prompt):
            is_text = tokenizer.has_text(token) and not tokenizer.is_byte(token)
            if is_text and _INCOMPLETE not in tokenizer.decode([token]):
                return [token]
    return []


class StopFilter:
    """Passes text up to the first stop text, and holds back what may be the start of one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._held = ""
        self.stopped = False

    def add(self, piece: str) -> str:
        text = self._held + piece
        if starts := [start for stop in self._stops if (start := text.find(stop)) >= 0]:
            self._held, self.stopped = "", True
            return text[: min(starts)]
        safe = self._safe_length(text)
        self._held = text[safe:]
        return text[:safe]

    def finish(self) -> str:
        """Returns what was held back."""
        return self._held

    def _safe_length(self, text: str) -> int:
        for start in range(len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stops):
                return start
        return len(text)
