"""What is timed: decoding, and a long prompt.

Each timing gets a model that was just loaded and has been warmed up on other lengths, so it gains
nothing from plans that an engine keeps by shape.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from generation.engines import Start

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
        begin = time.perf_counter()
        for token in ids[self.context :]:
            logits = feed([token])
        return Timing(self.steps / (time.perf_counter() - begin), logits[-1].copy())


@dataclass(frozen=True)
class Prompt:
    """Many tokens at once, into an empty cache."""

    length: int

    def __str__(self) -> str:
        return f"a prompt of {self.length} tokens"

    def time(self, start: Start) -> Timing:
        Prompt(max(self.length - 1, 1)).run(start)
        return self.run(start)

    def run(self, start: Start) -> Timing:
        ids = some_tokens(self.length)
        feed = start(len(ids))
        begin = time.perf_counter()
        logits = feed(ids)
        return Timing(self.length / (time.perf_counter() - begin), logits[-1].copy())


Task = Decoding | Prompt
