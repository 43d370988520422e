"""An answer as its caller reads it."""

from __future__ import annotations

import threading
import weakref

from infini._core import InputError
from infini.generation.answer import Answer
from infini.generation.backend import Backend
from infini.generation.logprobs import TokenLogprob
from infini.generation.tools import ToolCall


class Generation:
    """An answer, from `infini.generate`: an iterator of pieces of text, computed on demand.

    Its properties describe what has been generated so far. An exception ends it.
    """

    def __init__(self, backend: Backend, answer: Answer) -> None:
        self._backend: Backend | None = backend
        self._answer = answer
        self._in_use = threading.Lock()
        weakref.finalize(self, answer.cancel)

    @property
    def prompt_tokens(self) -> tuple[int, ...]:
        """The ids of the prompt, after the chat template."""
        return self._answer.prompt

    @property
    def reused_tokens(self) -> int:
        """How many of those were in the KV cache already."""
        return self._answer.reused_tokens

    @property
    def tokens(self) -> tuple[int, ...]:
        """The ids of the answer, without the model's stop token."""
        return tuple(self._answer.tokens)

    @property
    def logprobs(self) -> tuple[TokenLogprob, ...]:
        """One for each token, if the call asked for them."""
        return tuple(self._answer.logprobs)

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The whole calls in the answer. They are left out of its text."""
        return tuple(self._answer.tool_calls)

    @property
    def stop_reason(self) -> str | None:
        """One of "stop_token", "stop_text", "max_tokens" and "context", or None before the end."""
        return None if self._answer.pieces else self._answer.stop_reason

    @property
    def prompt_tokens_per_second(self) -> float | None:
        """The prompt's length over the time to the first token. None before that."""
        answer = self._answer
        is_known = answer.choices > 0 and answer.prefill_seconds > 0
        return len(answer.prompt) / answer.prefill_seconds if is_known else None

    @property
    def tokens_per_second(self) -> float | None:
        """The rate after the first token, without the caller's time. None before the second."""
        answer = self._answer
        return (answer.choices - 1) / answer.decoding_seconds if answer.decoding_seconds else None

    def close(self) -> None:
        """Ends it early, which frees its share of the KV cache. Dropping it does so too."""
        self._answer.cancel()

    def __iter__(self) -> Generation:
        return self

    def __next__(self) -> str:
        if not self._in_use.acquire(blocking=False):
            raise InputError("another thread is reading this answer; give each its own")
        try:
            return self._next_piece()
        except BaseException:
            self._answer.cancel()
            self._backend = None  # So an answer that is kept does not keep its model.
            raise
        finally:
            self._in_use.release()

    def _next_piece(self) -> str:
        answer = self._answer
        if self._backend is None:
            raise StopIteration
        while not answer.is_readable:
            self._backend.step([answer])
        if answer.pieces:
            return answer.pieces.popleft()
        raise answer.error or StopIteration
