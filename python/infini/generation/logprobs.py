"""How likely the model found a token, before any penalty, temperature or grammar."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class TokenLogprob:
    """A token of an answer, with the natural logarithm of its probability."""

    token: int
    logprob: float
    #: The likeliest tokens at its place and their log probabilities, from the likeliest down.
    top: tuple[tuple[int, float], ...]


def logprob_of(token: int, logits: NDArray[np.float32], count: int) -> TokenLogprob:
    shifted = logits - logits.max()
    with np.errstate(under="ignore"):
        log_sum = float(np.log(np.exp(shifted).sum(dtype=np.float64)))
    count = min(count, len(logits))
    likeliest = np.argpartition(shifted, -count)[-count:].tolist() if count else []
    likeliest.sort(key=lambda each: (-shifted[each], each))
    top = tuple((each, float(shifted[each]) - log_sum) for each in likeliest)
    return TokenLogprob(token, float(shifted[token]) - log_sum, top)
