"""One answer in progress: logits go in, and pieces of text come out."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from infini._core import InputError
from infini.generation.constraints import Constraints
from infini.generation.grammar import Grammar
from infini.generation.logprobs import TokenLogprob, logprob_of
from infini.generation.sampling import Draw, Sampler, check_whole_number
from infini.generation.text import Detokenizer, StopFilter
from infini.generation.tokenizer import Tokenizer
from infini.generation.tools import ToolCall, ToolCallFilter

#: The steps of other answers compute this one ahead, until so many pieces are unread.
_MOST_UNREAD = 4


class Limits:
    """Where the caller wants an answer to end."""

    def __init__(self, max_tokens: int | None, stop: str | Sequence[str] | None) -> None:
        check_whole_number("max_tokens", max_tokens, 1)
        stops = [] if stop is None else [stop] if isinstance(stop, str) else stop
        if not isinstance(stops, list | tuple) or not all(isinstance(s, str) and s for s in stops):
            raise InputError(f"stop must be a text or a list of texts, none empty, but is {stop!r}")
        self.max_tokens = max_tokens
        self.stops = tuple(stops)


class Answer:
    """One thread at a time gives it logits, while another may read its pieces or cancel it."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        prompt: Sequence[int],
        sampler: Sampler,
        constraints: Constraints,
        limits: Limits,
        *,
        grammar: Grammar | None = None,
        finds_tool_calls: bool = False,
        top_logprobs: int | None = None,
    ) -> None:
        self._tokenizer, self._sampler, self._constraints = tokenizer, sampler, constraints
        self._max_tokens, self._grammar, self._top_logprobs = (
            limits.max_tokens,
            grammar,
            top_logprobs,
        )
        self._detokenizer = Detokenizer(tokenizer, prompt)
        self._calls = ToolCallFilter() if finds_tool_calls else None
        self._filter = StopFilter(limits.stops)
        self.prompt = tuple(prompt)
        #: The prompt, and then the tokens that have been chosen.
        self.sequence = list(prompt)
        self.pieces: deque[str] = deque()
        self.logprobs: list[TokenLogprob] = []
        self.tool_calls: list[ToolCall] = self._calls.calls if self._calls else []
        #: It is set last, so whoever sees it sees all the pieces.
        self.is_done = False
        self.stop_reason: str | None = None
        self.error: Exception | None = None
        self.reused_tokens = 0
        self.choices = 0  # Of tokens, the stop token included.
        self.prefill_seconds = self.decoding_seconds = 0.0

    @property
    def tokens(self) -> list[int]:
        return self.sequence[len(self.prompt) :]

    @property
    def is_readable(self) -> bool:
        return self.is_done or len(self.pieces) > 0

    @property
    def is_paused(self) -> bool:
        return len(self.pieces) >= _MOST_UNREAD

    @property
    def has_logprobs(self) -> bool:
        return self._top_logprobs is not None

    def note_reused(self, count: int) -> None:
        """So many tokens were found in the cache. Computing an answer again does not count."""
        if self.prefill_seconds == 0:
            self.reused_tokens = count

    def draw(self) -> Draw | None:
        """How a device can choose the next token. None if that needs the logits here."""
        is_bound = self._constraints.bind(
            len(self.sequence), self._limit_after_next_token() is not None
        )
        if is_bound or self._grammar is not None:
            return None
        return self._sampler.draw(self.choices)

    def take(
        self, logits: NDArray[np.float32] | None, seconds: float, token: int | None = None
    ) -> None:
        """Takes a step's logits, the token of its `draw`, or both; inside a prompt, neither."""
        start, is_prefill = time.perf_counter(), self.choices == 0
        if not self.is_done:
            try:
                if token is None and logits is not None:
                    token = self._choose(logits)
                if token is not None:
                    self._append(token, logits)
            except Exception as error:  # It must not end the others of the step.
                self.fail(error)
        seconds += time.perf_counter() - start
        if is_prefill:
            self.prefill_seconds += seconds
        else:
            self.decoding_seconds += seconds
        if self.stop_reason is not None:
            self.is_done = True

    def fail(self, error: Exception) -> None:
        self.error, self.is_done = error, True

    def cancel(self) -> None:
        self.is_done = True

    def _choose(self, logits: NDArray[np.float32]) -> int:
        stop_ids, is_last = self._tokenizer.stop_ids, self._limit_after_next_token() is not None
        if self._grammar is None:
            allowed = self._constraints.apply(logits, len(self.sequence), is_last, stop_ids)
        else:
            allowed = self._grammar.restrict(logits)
        return self._sampler.choose(allowed, self.sequence[-1:] if self.choices else self.prompt)

    def _append(self, token: int, logits: NDArray[np.float32] | None) -> None:
        limit = self._limit_after_next_token()
        self.choices += 1
        if token in self._tokenizer.stop_ids:
            self._finish("stop_token")
            return

        if self._top_logprobs is not None and logits is not None:
            self.logprobs.append(logprob_of(token, logits, self._top_logprobs))
        self.sequence.append(token)
        self._write(self._detokenizer.add(token))
        if self._filter.stopped:
            self.stop_reason = "stop_text"
        elif self._grammar is not None and self._grammar.ends_with(token):
            self._finish("stop_token")
        elif limit is not None:
            self._finish(limit)

    def _limit_after_next_token(self) -> str | None:
        length = len(self.sequence) + 1
        if length - len(self.prompt) == self._max_tokens:
            return "max_tokens"
        return "context" if length == self._tokenizer.context_length else None

    def _write(self, text: str, is_last: bool = False) -> None:
        if self._calls is not None:
            text = self._calls.add(text) + (self._calls.finish() if is_last else "")
        if piece := self._filter.add(text) + (self._filter.finish() if is_last else ""):
            self.pieces.append(piece)

    def _finish(self, reason: str) -> None:
        self._write(self._detokenizer.finish(), is_last=True)
        self.stop_reason = "stop_text" if self._filter.stopped else reason
