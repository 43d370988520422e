"""What is timed: decoding and prefill.

Each timing gets a model that was just loaded and has been warmed up on other lengths, so it gains
nothing from plans that an engine keeps by shape.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from infini._timing import timed
from numpy.typing import NDArray

from bench.generation.engines import Feed, Start

WARM_UP_TOKENS = 8
#: Below the size of every model's vocabulary.
LARGEST_ID = 30_000


@dataclass(frozen=True)
class Timing:
    tokens_per_second: float
    #: Those of the last token, if the engine gives them.
    logits: NDArray[Any] | None = None


def some_tokens(count: int) -> list[int]:
    """The same for every engine, so that their logits can be compared."""
    return [int(token) for token in np.random.default_rng(0).integers(LARGEST_ID, size=count)]


def decode(feed: Feed, tokens: list[int]) -> Timing:
    """Feeds the tokens one at a time."""

    def steps() -> NDArray[Any]:
        for token in tokens:
            logits = feed([token])
        return logits

    seconds, logits = timed(steps)
    return Timing(len(tokens) / seconds, logits[-1].copy())


@dataclass(frozen=True)
class Decoding:
    """A prompt, which is not timed, and then one token at a time."""

    context: int
    steps: int

    def __str__(self) -> str:
        return f"{self.steps} steps after a prompt of {self.context} tokens"

    def time(self, start: Start) -> Timing:
        Decoding(1, WARM_UP_TOKENS).run(start)
        return self.run(start)

    def run(self, start: Start) -> Timing:
        ids = some_tokens(self.context + self.steps)
        feed = start(len(ids))
        feed(ids[: self.context])
        return decode(feed, ids[self.context :])


@dataclass(frozen=True)
class Prefill:
    """Many tokens at once, into an empty KV cache."""

    length: int

    def __str__(self) -> str:
        return f"prefill of {self.length} tokens"

    def time(self, start: Start) -> Timing:
        Prefill(max(self.length - 1, 1)).run(start)
        return self.run(start)

    def run(self, start: Start) -> Timing:
        ids = some_tokens(self.length)
        feed = start(len(ids))
        seconds, logits = timed(lambda: feed(ids))
        return Timing(self.length / seconds, logits[-1].copy())


Task = Decoding | Prefill
