"""The processes that `mpiexec` has started, over which `infini.load` can split a model."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from infini import _core
from infini._core import Collective, InputError

DEFAULT_TIMEOUT = 120.0


def init(timeout: float = DEFAULT_TIMEOUT) -> Group:
    """Joins the other ranks. Without `mpiexec`, the group is this process alone.

    Args:
        timeout: The seconds that a rank waits for another that has given no sign of a failure.
    """
    return Group(_core.join_group(_seconds(timeout), [sys.prefix]))


class Group:
    """All its ranks make the same calls in the same order. Each call gives a fresh array."""

    def __init__(self, core: _core.Group) -> None:
        self._core = core

    @property
    def rank(self) -> int:
        """This process's number, from 0."""
        return self._core.rank()

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._core.size()

    @property
    def local_rank(self) -> int:
        """Its number among the ranks on this host."""
        return self._core.local_rank()

    def all_reduce(self, x: ArrayLike, reduction: str = "sum") -> NDArray[Any]:
        """Returns the "sum", "product", "max", "min" or "mean" of all ranks' arrays."""
        return self._exchange(Collective.all_reduce, x, np.shape(x), reduction=reduction)

    def all_gather(self, x: ArrayLike) -> NDArray[Any]:
        """Returns all ranks' arrays, along a new first axis."""
        return self._exchange(Collective.all_gather, x, (self.size, *np.shape(x)))

    def reduce_scatter(self, x: ArrayLike, reduction: str = "sum") -> NDArray[Any]:
        """Returns this rank's row of what `all_reduce` would give."""
        with self._telling_of_failure():
            if np.shape(x)[:1] != (self.size,):
                raise InputError(
                    f"x must have a row for each of {self.size} ranks, but is {[*np.shape(x)]}"
                )
        return self._exchange(Collective.reduce_scatter, x, np.shape(x)[1:], reduction=reduction)

    def broadcast(self, x: ArrayLike, root: int = 0) -> NDArray[Any]:
        """Returns the root's array. The others pass one of its shape and type."""
        return self._exchange(Collective.broadcast, x, np.shape(x), root)

    def send(self, x: ArrayLike, destination: int) -> None:
        """It may wait until the destination receives."""
        self._exchange(Collective.send, x, (0,), destination)

    def receive(self, shape: tuple[int, ...], dtype: DTypeLike, source: int) -> NDArray[Any]:
        """Returns what the source sends, which must have this shape and type."""
        like = np.empty(shape, dtype)
        return self._exchange(Collective.receive, like, like.shape, source)

    def barrier(self) -> None:
        """Returns once all ranks have come here."""
        self.all_reduce(np.uint8(0))

    def _exchange(
        self,
        kind: Collective,
        x: ArrayLike,
        shape: tuple[int, ...],
        peer: int = 0,
        reduction: str = "sum",
    ) -> NDArray[Any]:
        with self._telling_of_failure(kind not in (Collective.send, Collective.receive)):
            given = np.asarray(x)
            if given.dtype.hasobject:
                raise InputError("an array of objects cannot be exchanged")
            given = given.astype(given.dtype.newbyteorder("="), order="C", copy=False)
            result = np.empty(shape, given.dtype)
            buffers = given.reshape(-1).view(np.uint8), result.reshape(-1).view(np.uint8)
            self._core.exchange(
                kind, *buffers, given.dtype.name, str([*given.shape]), _rank(peer), str(reduction)
            )
        return result

    @contextlib.contextmanager
    def _telling_of_failure(self, is_awaited: bool = True) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if is_awaited:
                self._core.tell_of_failure(_text_of(error))
            raise

    def __reduce__(self) -> Any:
        raise InputError("a group cannot be pickled; each rank calls infini.distributed.init()")

    def __repr__(self) -> str:
        return f"<infini.distributed.Group: rank {self.rank} of {self.size}>"


@contextlib.contextmanager
def _sharing_failure(group: object) -> Iterator[None]:
    """For a load or a run. An error before the ranks have compared it then reaches them all."""
    if not isinstance(group, Group):
        yield
        return
    agreements = group._core.agreements()
    try:
        yield
    except Exception as error:
        if group._core.agreements() == agreements:
            group._core.share_failure(_text_of(error))
        raise


def _text_of(error: Exception) -> str:
    return str(error).encode(errors="replace").decode()


def _rank(value: Any) -> int:
    if not isinstance(value, int | np.integer) or not 0 <= value < 2**31:
        raise InputError(f"a rank must be a whole number from 0 up, but is {value!r}")
    return int(value)


def _seconds(value: Any) -> float:
    if not isinstance(value, int | float):
        raise InputError(f"the timeout must be a number of seconds, but is {value!r}")
    return float(value)
