"""A model that is split over ranks."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from infini import _core
from infini._core import UnsupportedError
from infini._model import Model
from infini.distributed import Group, _sharing_failure


class SplitModel(Model):
    """A run that one rank's arguments make fail is an error on all, so that they stay in step."""

    def __init__(self, core: _core.Model, group: Group) -> None:
        super().__init__(core)
        self._group = group
        if group.size > 1 and all(step.op != "all_reduce" for step in self.steps()):
            warnings.warn(
                "no pair of products in this model can be split, so each rank computes all of it",
                stacklevel=3,
            )

    def run(self, inputs: Mapping[str, Any], *given: Any, **named: Any) -> dict[str, Any]:
        with _sharing_failure(self._group):
            return super().run(inputs, *given, **named)

    def __reduce__(self) -> Any:
        raise UnsupportedError("a split model cannot be pickled; each rank loads it")
