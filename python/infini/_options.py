"""How a model is compiled, whether it comes from a file or from a `GraphBuilder`."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from infini import _core
from infini._binding import encoded
from infini._core import InputError
from infini._devices import TORCH_IMPLEMENTATION, load_torch
from infini.distributed import Group

_INT_MAX = 2**31 - 1
PRECISIONS = ("highest", "high", "medium")


@dataclass
class LoadOptions:
    """`infini.load` describes them."""

    device: str = "cpu"
    threads: int | None = None
    optimize: bool = True
    fallback: bool = True
    tf32: bool = False
    capture_graphs: bool = True
    prefer: str | None = None
    weights: str | None = None
    last_position: Sequence[str] = ()
    precision: str = "highest"
    group: Group | None = None

    def __post_init__(self) -> None:
        names = self.last_position
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise InputError(f"last_position must be a list of outputs' names, but is {names!r}")
        self.last_position = tuple(names)
        if not isinstance(self.group, Group | None):
            raise InputError(
                f"group must come from infini.distributed.init(), but is {self.group!r}"
            )

    def to_core(self) -> _core.LoadOptions:
        threads = self.threads
        if threads is not None:
            try:
                threads = operator.index(threads)
            except TypeError:
                raise InputError(
                    f"threads must be a whole number or None, but is {threads!r}"
                ) from None
            threads = max(-_INT_MAX, min(threads, _INT_MAX))
        core = _core.LoadOptions(
            self._own_device(), threads, bool(self.optimize), bool(self.fallback)
        )
        core.tf32, core.capture_graphs = bool(self.tf32), bool(self.capture_graphs)
        if self.prefer not in (None, "torch"):
            raise InputError(f'prefer must be None or "torch", but is {self.prefer!r}')
        if self.prefer is not None:
            load_torch()
            core.preferred_implementation = TORCH_IMPLEMENTATION
        if self.weights not in (None, "int8", "int4"):
            raise InputError(f'weights must be None, "int8" or "int4", but is {self.weights!r}')
        core.weights = _core.Weights[self.weights or "exact"]
        if self.precision not in PRECISIONS:
            raise InputError(
                f'precision must be "highest", "high" or "medium", but is {self.precision!r}'
            )
        core.precision = _core.Precision[self.precision]
        for name in self.last_position:
            core.add_last_position(encoded(name))
        if self.group is not None:
            core.join_group()
        return core

    def _own_device(self) -> str:
        """Without an index, the ranks of a host take its devices in turn."""
        device = str(self.device)
        if self.group is None or ":" in device:
            return device
        return f"{device}:{self.group.local_rank % max(_core.device_status(device)[1], 1)}"
