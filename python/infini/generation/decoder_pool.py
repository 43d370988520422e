"""Computes answers with an ONNX decoder, each on a KV cache of its own."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Sequence

from infini.generation.answer import Answer
from infini.generation.decoder import Decoder, DecoderModel

#: The caches of so many finished answers are kept, for the next turns of their conversations.
_MOST_IDLE = 4


class DecoderPool:
    """Threads that compute different answers do not wait for each other."""

    def __init__(self, model: DecoderModel, max_sequences: int) -> None:
        self._model = model
        self.model, self.states, self.vocabulary = model.model, model.states, model.vocabulary
        self.context_length: int | None = None
        self.max_sequences = max_sequences
        self.preemptions = 0
        self._lock = threading.Lock()
        self._busy: weakref.WeakKeyDictionary[Answer, Decoder] = weakref.WeakKeyDictionary()
        self._idle: list[Decoder] = []  # The oldest is first.

    @property
    def cache_usage(self) -> float:
        """The share of the sequences that have a cache."""
        return min(len(self._busy) / self.max_sequences, 1)

    def step(self, answers: Sequence[Answer]) -> None:
        """Gives a token to each of the first answers."""
        for answer in [each for each in answers if not each.is_done][: self.max_sequences]:
            try:
                self._advance(answer)
            except Exception as error:
                answer.fail(error)
        with self._lock:
            for answer in answers:
                decoder = self._busy.pop(answer, None) if answer.is_done else None
                if decoder is not None and answer.error is None:
                    self._idle = [*self._idle, decoder][-_MOST_IDLE:]

    def _advance(self, answer: Answer) -> None:
        start = time.perf_counter()
        decoder = self._busy.get(answer) or self._admit(answer)
        logits = decoder.feed(answer.sequence[decoder.length :])
        answer.take(logits, time.perf_counter() - start)

    def _admit(self, answer: Answer) -> Decoder:
        start = answer.sequence[:-1]  # The last token is always fed, for its logits.
        with self._lock:
            decoder = max(self._idle, key=lambda each: each.reusable(start), default=None)
            # A shared system prompt is not worth another conversation's cache.
            if decoder is None or 2 * decoder.reusable(start) < decoder.length:
                decoder = Decoder(self._model)
            else:
                self._idle.remove(decoder)
            self._busy[answer] = decoder
        decoder.rewind(decoder.reusable(start))
        answer.note_reused(decoder.length)
        return decoder
