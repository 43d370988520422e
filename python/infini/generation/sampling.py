"""Chooses the next token from logits."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infini._core import Error, InputError, ModelError

# Temperatures are kept where float32 can divide by them; the results beyond are the same.
_COLDEST, _HOTTEST = 1e-30, 1e30

# What transformers uses where a generation config says do_sample and no more.
_WHEN_SAMPLING = {"temperature": 1.0, "top_k": 50}


def check_whole_number(name: str, value: Any, lowest: int) -> None:
    """None passes."""
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if value is not None and not (is_whole and value >= lowest):
        raise InputError(f"{name} must be a whole number of at least {lowest}, but is {value!r}")


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _check_number(name: str, value: Any, need: str, holds: Callable[[float], bool]) -> None:
    """None passes."""
    if value is not None and not (_is_number(value) and holds(value)):
        raise InputError(f"{name} must be {need}, but is {value!r}")


@dataclass(frozen=True)
class Sampling:
    """How tokens are chosen. None leaves a value open."""

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: Mapping[int, float] | None = None

    def __post_init__(self) -> None:
        _check_number(
            "temperature",
            self.temperature,
            "a finite number, 0 or more",
            lambda value: 0 <= value < math.inf,
        )
        check_whole_number("top_k", self.top_k, 0)
        _check_number("top_p", self.top_p, "a number above 0 and at most 1", lambda p: 0 < p <= 1)
        _check_number("min_p", self.min_p, "a number from 0 to 1", lambda p: 0 <= p <= 1)
        _check_number(
            "repetition_penalty",
            self.repetition_penalty,
            "a number from 0.001 to 1000",
            lambda value: 1e-3 <= value <= 1e3,
        )
        check_whole_number("seed", self.seed, 0)
        for name in ("presence_penalty", "frequency_penalty"):
            _check_number(name, getattr(self, name), "a number from -2 to 2", lambda p: abs(p) <= 2)
        if not isinstance(self.logit_bias, Mapping | None):
            raise InputError(f"logit_bias must be a dict, but is {self.logit_bias!r}")
        for token, bias in (self.logit_bias or {}).items():
            check_whole_number("a token in logit_bias", token, 0)
            _check_number(
                "a logit_bias", bias, "a number from -100 to 100", lambda b: abs(b) <= 100
            )

    @property
    def is_random(self) -> bool:
        if self.temperature is not None:
            return self.temperature > 0
        return any(cut is not None for cut in (self.top_k, self.top_p, self.min_p))

    def with_defaults(self, config: Mapping[str, Any]) -> Sampling:
        """Fills what is open from a checkpoint's generation config, unless the temperature is 0."""
        if self.temperature == 0:
            return self
        if config.get("do_sample"):
            config = {**_WHEN_SAMPLING, **config}
        names = ["repetition_penalty"]
        if config.get("do_sample") or self.is_random:
            names += ["temperature", "top_k", "top_p", "min_p"]
        defaults = {name: config.get(name) for name in names if getattr(self, name) is None}
        try:
            return replace(self, **defaults)
        except Error as error:
            raise ModelError(
                f"in the checkpoint's generation config, {error}; pass your own"
            ) from None


class Draw(NamedTuple):
    """The settings with which the operator `sample` chooses a token. The defaults are greedy."""

    uniform: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    temperature: float = 0.0


class Sampler:
    """Applies the penalties and biases, the temperature, top-k, top-p and min-p, in that order.

    Tokens that tie at a cut all stay. It serves one sequence.
    """

    def __init__(self, sampling: Sampling) -> None:
        self._greedy = not sampling.is_random
        temperature = 1 if sampling.temperature is None else sampling.temperature
        exact = temperature if isinstance(temperature, int) else float(temperature)
        self._temperature = np.float32(min(max(exact, _COLDEST), _HOTTEST))
        self._top_k = int(sampling.top_k or 0)
        self._top_p = float(sampling.top_p or 1)
        self._min_p = float(sampling.min_p or 0)
        self._penalty = float(sampling.repetition_penalty or 1)
        self._seen: set[int] = set()
        self._presence = float(sampling.presence_penalty or 0)
        self._frequency = float(sampling.frequency_penalty or 0)
        self._chosen: set[int] = set()
        # What the biases and those two penalties add to the logits of some tokens.
        self._offsets = {int(token): float(b) for token, b in (sampling.logit_bias or {}).items()}
        self._random = np.random.default_rng(sampling.seed)
        self._uniforms: list[float] = []

    def draw(self, position: int) -> Draw | None:
        """For the answer's token at this position. None if the choice needs the logits here."""
        adjusts = self._offsets or self._presence or self._frequency or self._penalty != 1
        if adjusts or (self._min_p and not self._greedy):
            return None
        if self._greedy:
            return Draw()
        # They are kept, since a step that fails is done again.
        while len(self._uniforms) <= position:
            self._uniforms.append(1 - self._random.random())
        top_k = min(self._top_k, np.iinfo(np.int64).max)
        return Draw(self._uniforms[position], self._top_p, top_k, float(self._temperature))

    def choose(self, logits: NDArray[np.float32], fed: Sequence[int] = ()) -> int:
        """Takes one logit per token, and the tokens that the model was fed since the last call.

        Minus infinity rules a token out.
        """
        if self._penalty != 1:
            self._seen.update(fed)
            logits = self._penalised(logits)
        if self._offsets:
            logits = logits.copy()
            logits[[*self._offsets]] += np.fromiter(self._offsets.values(), np.float32)
        token = self._pick(logits)
        if self._presence or self._frequency:
            penalty = self._frequency + (0 if token in self._chosen else self._presence)
            self._offsets[token] = self._offsets.get(token, 0) - penalty
            self._chosen.add(token)
        return token

    def _pick(self, logits: NDArray[np.float32]) -> int:
        best = int(logits.argmax())  # A NaN counts as the largest.
        largest = logits[best]
        if not math.isfinite(largest):
            raise ModelError(
                f"the model gave a logit of {largest}; its weights may be damaged, or its values "
                "may overflow float16"
            )
        if self._greedy:
            return best

        tokens = None
        if 0 < self._top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self._top_k)[-self._top_k])
            logits = logits[tokens]
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp((logits - largest) / self._temperature)
        # The largest weight is 1, so min-p is a floor too.
        floor = max(self._nucleus_floor(weights) if self._top_p < 1 else 0, self._min_p)
        if floor > 0:
            kept = np.flatnonzero(weights >= floor)
            tokens, weights = kept if tokens is None else tokens[kept], weights[kept]
        index = self._draw(weights)
        return index if tokens is None else int(tokens[index])

    def _penalised(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        seen = np.fromiter(self._seen, np.intp)
        logits, values = logits.copy(), logits[seen]
        with np.errstate(over="ignore"):
            logits[seen] = np.where(values > 0, values / self._penalty, values * self._penalty)
        return logits

    def _nucleus_floor(self, weights: NDArray[np.float32]) -> float:
        """The least of the fewest largest weights that make up `top_p` of the sum."""
        total = float(weights.sum(dtype=np.float64))
        # Those below this floor cannot add up to 1 - top_p of the sum, so they need no sorting.
        floor = (1 - self._top_p) * total / len(weights)
        descending = np.sort(weights[weights >= floor])[::-1]
        sums = np.cumsum(descending, dtype=np.float64)
        last = min(int(np.searchsorted(sums, self._top_p * total)), len(sums) - 1)
        return float(descending[last])

    def _draw(self, weights: NDArray[np.float32]) -> int:
        sums = np.cumsum(weights, dtype=np.float64)
        # The point is above 0, so it never falls on a weight of 0.
        return int(np.searchsorted(sums, (1 - self._random.random()) * sums[-1]))
