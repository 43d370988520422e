"""Lets rank 0 drive a model that is split over ranks: the others repeat what it does to a state."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import pickle
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from infini._core import Error, InputError
from infini._model import Model
from infini._state import State
from infini.distributed import Group


class States:
    """Makes the states of a model, on all its ranks."""

    def __init__(self, model: Model, group: Group | None) -> None:
        self._model = model
        self._group = group if group is not None and group.size > 1 else None
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._dropped: list[int] = []  # A finaliser may run in the midst of an exchange.
        if self._group is not None and self._group.rank == 0:
            atexit.register(self._dismiss)

    def new(self, ties: Mapping[str, str]) -> State | LeadingState:
        if self._group is None:
            return self._model.state(ties)
        if self._group.rank != 0:
            raise InputError("only rank 0 generates; the other ranks call the model's follow()")
        number = next(self._numbers)
        state = LeadingState(self, number, self._model.state(ties))
        self.lead(number, None, "new", ties)
        weakref.finalize(state, self._dropped.append, number)
        return state

    def lead(self, number: int, state: State | None, method: str, *given: Any, **named: Any) -> Any:
        """Has the other ranks make the call, and makes it on `state`."""
        assert self._group is not None
        with self._lock:
            dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
            self._group._core.broadcast_bytes(pickle.dumps((dropped, number, method, given, named)))
            return None if state is None else getattr(state, method)(*given, **named)

    def follow(self) -> None:
        if self._group is None or self._group.rank == 0:
            raise InputError("only the ranks after 0 of a model that is split can follow")
        states: dict[int, State] = {}
        while True:
            dropped, number, method, given, named = pickle.loads(
                self._group._core.broadcast_bytes(b"")
            )
            for each in dropped:
                del states[each]
            if method == "exit":
                return
            if method == "new":
                states[number] = self._model.state(*given)
                continue
            # Rank 0 has the same error. If not, the group breaks, and the next wait says so.
            with contextlib.suppress(Error):
                getattr(states[number], method)(*given, **named)

    def _dismiss(self) -> None:
        with contextlib.suppress(Error):
            self.lead(0, None, "exit")


class LeadingState:
    """Rank 0's side of a state."""

    def __init__(self, states: States, number: int, own: State) -> None:
        self._states, self._number, self._own = states, number, own

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        outputs: dict[str, Any] = self._states.lead(self._number, self._own, "run", inputs)
        return outputs

    def allocate(self, name: str, shape: Sequence[int], *, zeroed: bool) -> None:
        self._states.lead(self._number, self._own, "allocate", name, shape, zeroed=zeroed)

    def reset(self) -> None:
        self._states.lead(self._number, self._own, "reset")

    def read(self, name: str) -> NDArray[Any]:
        return self._own.read(name)
