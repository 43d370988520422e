"""Finds the lengths at which a decoder changes how it treats all its positions.

LongRoPE models, such as Phi-3, switch to other rotary tables once the sequence is longer than some
threshold. A KV cache that was filled below it is of no use above it. Exporters write that switch
in many ways, so it is found by its effect: the values for the first positions change.
"""

from __future__ import annotations

import bisect
import itertools
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import Error
from infini.generation.extra import require

Arrays = Mapping[str, NDArray[Any]]

# Consecutive lengths, enough that one threshold cannot change a value at each of them.
_TRIAL_LENGTHS = (2, 3, 4, 5)


class Thresholds:
    """Searches only as far as sequences have gone. Threads may share it."""

    def __init__(
        self, path: Path, ties: Mapping[str, str], prompt_inputs: Callable[[int], Arrays]
    ) -> None:
        """`prompt_inputs` makes the decoder's inputs for a prompt of some length."""
        require("onnx")
        from infini.generation.probe import Outline  # noqa: PLC0415 - it imports onnx

        self._prompt_inputs = prompt_inputs
        self._lock = threading.Lock()
        self._found: list[int] = []
        self._searched = 1

        outline = Outline(path)
        names = outline.length_values(ties)
        if names:
            probe = outline.probe(names)
            trials = [probe.run(prompt_inputs(length)) for length in _TRIAL_LENGTHS]
            names = [name for name in names if _encodes_positions([run[name] for run in trials])]
        self._probe = outline.probe(names) if names else None

    def between(self, start: int, end: int) -> list[int]:
        """Those that a sequence passes as it grows from `start` tokens to `end`."""
        with self._lock:
            while self._probe is not None and self._searched < end:
                self._search_further()
            return [length for length in self._found if start <= length < end]

    def _search_further(self) -> None:
        """Doubles the searched length, or stops just past the next threshold."""
        known = self._values(self._searched)

        def differs(length: int) -> bool:
            values = self._values(length)
            return values.keys() != known.keys() or not all(
                _agree(known[name], values[name]) for name in known
            )

        lengths = range(self._searched + 1, 2 * self._searched + 1)
        if differs(lengths[-1]):
            self._searched = lengths[bisect.bisect_left(lengths, True, key=differs)]
            if self._values(self._searched):
                self._found.append(self._searched - 1)
        else:
            self._searched = lengths[-1]

    def _values(self, length: int) -> Arrays:
        """Empty for a length beyond the model's tables. Its own run will report that."""
        assert self._probe is not None
        try:
            return self._probe.run(self._prompt_inputs(length))
        except Error:
            return {}


def _encodes_positions(trials: list[Any]) -> bool:
    """False for a counter, which changes at every length, and a mask, which grows as its square."""
    if not all(isinstance(value, np.ndarray) for value in trials):
        return False
    sizes = zip(*(value.shape for value in trials), strict=False)
    growing_axes = sum(len(set(axis)) > 1 for axis in sizes)
    return growing_axes <= 1 and any(itertools.starmap(_agree, itertools.pairwise(trials)))


def _agree(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether they have the same bits at the indices that both have."""
    if first.ndim != second.ndim:
        return False
    shared = tuple(slice(min(sizes)) for sizes in zip(first.shape, second.shape, strict=True))
    return first[shared].tobytes() == second[shared].tobytes()
