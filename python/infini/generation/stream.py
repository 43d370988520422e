"""The loop that turns a prompt's tokens into an answer."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence

from infini._core import InputError
from infini.generation.constraints import Constraints
from infini.generation.decoder import Decoder
from infini.generation.sampling import Sampler, check_whole_number
from infini.generation.text import Detokenizer, StopFilter
from infini.generation.tokenizer import Tokenizer


class Limits:
    """Where the caller wants an answer to end."""

    def __init__(self, max_tokens: int | None, stop: str | Sequence[str] | None) -> None:
        check_whole_number("max_tokens", max_tokens, 1)
        stops = [] if stop is None else [stop] if isinstance(stop, str) else stop
        if not isinstance(stops, list | tuple) or not all(isinstance(s, str) and s for s in stops):
            raise InputError(f"stop must be a text or a list of texts, none empty, but is {stop!r}")
        self.max_tokens = max_tokens
        self.stops = tuple(stops)


class Generation:
    """An answer, from `infini.generate`: an iterator of pieces of text, computed on demand.

    Its properties describe what has been generated so far. An exception ends it.
    """

    def __init__(
        self,
        decoder: Decoder,
        tokenizer: Tokenizer,
        prompt: Sequence[int],
        sampler: Sampler,
        constraints: Constraints,
        limits: Limits,
    ) -> None:
        decoder.check(prompt)
        self._decoder: Decoder | None = decoder
        self._in_use = threading.Lock()
        self._tokenizer = tokenizer
        self._prompt = tuple(prompt)
        self._sampler = sampler
        self._constraints = constraints
        self._max_tokens = limits.max_tokens
        self._detokenizer = Detokenizer(tokenizer, prompt)
        self._filter = StopFilter(limits.stops)
        self._tokens: list[int] = []
        self._stop_reason: str | None = None
        self._prefill_seconds = 0.0
        self._decoding_seconds = 0.0
        self._decoding_steps = 0

    @property
    def prompt_tokens(self) -> tuple[int, ...]:
        """The ids of the prompt, after the chat template."""
        return self._prompt

    @property
    def tokens(self) -> tuple[int, ...]:
        """The ids of the answer, without the model's stop token."""
        return tuple(self._tokens)

    @property
    def stop_reason(self) -> str | None:
        """One of "stop_token", "stop_text", "max_tokens" and "context", or None before the end."""
        return self._stop_reason

    @property
    def prompt_tokens_per_second(self) -> float | None:
        """The prompt's length over the time to the first token. None before that."""
        return len(self._prompt) / self._prefill_seconds if self._prefill_seconds else None

    @property
    def tokens_per_second(self) -> float | None:
        """The rate after the first token, without the caller's time. None before the second."""
        return self._decoding_steps / self._decoding_seconds if self._decoding_seconds else None

    def __iter__(self) -> Generation:
        return self

    def __next__(self) -> str:
        if not self._in_use.acquire(blocking=False):
            raise InputError("another thread is reading this answer; give each its own")
        try:
            return self._next_piece()
        finally:
            self._in_use.release()

    def _next_piece(self) -> str:
        while self._decoder is not None:
            # It is put back only if there is more to do, so any end frees the KV cache.
            decoder, self._decoder = self._decoder, None
            piece = self._timed_step(decoder)
            if self._stop_reason is None:
                self._decoder = decoder
            if piece:
                return piece
        raise StopIteration

    def _timed_step(self, decoder: Decoder) -> str:
        start = time.perf_counter()
        if not self._tokens:
            piece = self._step(decoder, self._prompt)
            self._prefill_seconds = time.perf_counter() - start
        else:
            piece = self._step(decoder, self._tokens[-1:])
            self._decoding_seconds += time.perf_counter() - start
            self._decoding_steps += 1
        return piece

    def _step(self, decoder: Decoder, ids: Sequence[int]) -> str:
        length, stop_ids = len(self._prompt) + len(self._tokens), self._tokenizer.stop_ids
        limit = self._limit_after_next_token()
        logits = self._constraints.apply(decoder.feed(ids), length, limit is not None, stop_ids)
        token = self._sampler.choose(logits, ids)
        if token in stop_ids:
            return self._finish("stop_token")

        self._tokens.append(token)
        piece = self._filter.add(self._detokenizer.add(token))
        if self._filter.stopped:
            self._stop_reason = "stop_text"
        elif limit is not None:
            piece += self._finish(limit)
        return piece

    def _limit_after_next_token(self) -> str | None:
        count = len(self._tokens) + 1
        if count == self._max_tokens:
            return "max_tokens"
        return "context" if len(self._prompt) + count == self._tokenizer.context_length else None

    def _finish(self, reason: str) -> str:
        rest = self._filter.add(self._detokenizer.finish())
        self._stop_reason = "stop_text" if self._filter.stopped else reason
        return rest + self._filter.finish()
