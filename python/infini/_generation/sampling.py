"""Chooses the next token from logits."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import Error

# Temperatures are kept where float32 can divide by them; the results beyond are the same.
_COLDEST, _HOTTEST = 1e-30, 1e30


def check_whole_number(name: str, value: Any, lowest: int) -> None:
    """None passes."""
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if value is not None and not (is_whole and value >= lowest):
        raise Error(f"{name} must be a whole number of at least {lowest}, but is {value!r}")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


class Sampler:
    """Applies the temperature, then top-k, then top-p. Tokens that tie at a cut all stay."""

    def __init__(
        self,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> None:
        if temperature is None:
            temperature = 0 if top_k is None and top_p is None else 1
        if not (_is_number(temperature) and 0 <= temperature < math.inf):
            raise Error(f"temperature must be a finite number, 0 or more, but is {temperature!r}")
        if top_p is not None and not (_is_number(top_p) and 0 < top_p <= 1):
            raise Error(f"top_p must be a number above 0 and at most 1, but is {top_p!r}")
        check_whole_number("top_k", top_k, 1)
        check_whole_number("seed", seed, 0)

        self._greedy = temperature == 0
        exact = temperature if isinstance(temperature, int) else float(temperature)
        self._temperature = np.float32(min(max(exact, _COLDEST), _HOTTEST))
        self._top_k = None if top_k is None else int(top_k)
        self._top_p = 1.0 if top_p is None else float(top_p)
        self._random = np.random.default_rng(seed)

    def choose(self, logits: NDArray[np.float32]) -> int:
        """Takes one logit per token. Minus infinity rules a token out."""
        best = int(logits.argmax())  # A NaN counts as the largest.
        largest = logits[best]
        if not math.isfinite(largest):
            raise Error(
                f"the model gave a logit of {largest}; its weights may be damaged, or its values "
                "may overflow a half-precision type"
            )
        if self._greedy:
            return best

        tokens = None
        if self._top_k is not None and self._top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self._top_k)[-self._top_k])
            logits = logits[tokens]
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp((logits - largest) / self._temperature)
        index = self._draw_from_nucleus(weights) if self._top_p < 1 else self._draw(weights)
        return index if tokens is None else int(tokens[index])

    def _draw_from_nucleus(self, weights: NDArray[np.float32]) -> int:
        """Draws among the fewest largest weights that make up `top_p` of the sum."""
        total = float(weights.sum(dtype=np.float64))
        # Those below this floor cannot add up to 1 - top_p of the sum, so they need no sorting.
        floor = (1 - self._top_p) * total / len(weights)
        descending = np.sort(weights[weights >= floor])[::-1]
        sums = np.cumsum(descending, dtype=np.float64)
        last = min(int(np.searchsorted(sums, self._top_p * total)), len(sums) - 1)
        kept = np.flatnonzero(weights >= descending[last])
        return int(kept[self._draw(weights[kept])])

    def _draw(self, weights: NDArray[np.float32]) -> int:
        sums = np.cumsum(weights, dtype=np.float64)
        # The point is above 0, so it never falls on a weight of 0.
        return int(np.searchsorted(sums, (1 - self._random.random()) * sums[-1]))
