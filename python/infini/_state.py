"""Tensors that stay in the engine from one run to the next, such as a KV cache."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from infini import _core
from infini._binding import InputBinder, encoded, outputs_by_name, specs_of
from infini._core import InputError, UnsupportedError
from infini._device_array import checked_stream
from infini._steps import Step


class State:
    """A series of runs in which some outputs are the next run's inputs, from `Model.state`.

    Those stay on the device, and grow in place where they can. It serves one call at a time.
    """

    def __init__(self, model: _core.Model, binder: InputBinder, ties: Mapping[str, str]) -> None:
        if not isinstance(ties, Mapping):
            raise InputError(
                f"the ties must be a dict from outputs to inputs, not {type(ties).__name__}"
            )
        self._binder = binder
        self._core = _core.State(
            model, [(encoded(output), encoded(name)) for output, name in ties.items()]
        )
        tied = {str(output) for output in ties}
        self._outputs = [spec for spec in specs_of(model.outputs()) if spec.name not in tied]

    def run(
        self, inputs: Mapping[str, Any], *, keep_on_device: bool = False, stream: int | None = None
    ) -> dict[str, Any]:
        """As `Model.run`, for the outputs that are not tied.

        A tied input that is given replaces what is held, so the first run needs them all. After
        an error, the state is as it was, except that a run that rewinds a KV cache to a shorter
        length may have overwritten the entries beyond it, and that what `allocate` has made may
        have been updated.
        """
        handle = None if stream is None else checked_stream(stream)
        results = self._core.run(self._bind(inputs, handle), bool(keep_on_device), handle)
        return outputs_by_name(self._outputs, results)

    def steps(self, inputs: Mapping[str, Any]) -> list[Step]:
        """Does the same run, and returns what `Model.steps` tells of one."""
        return [Step(*entry) for entry in self._core.steps(self._bind(inputs))]

    def allocate(self, name: str, shape: Sequence[int], *, zeroed: bool = True) -> None:
        """Gives a tied input memory of its own, which `write_cache` and its kin update in place.

        Unless it is zeroed, its contents are unspecified, and take memory only once written.
        """
        self._core.allocate(encoded(name), [*map(operator.index, shape)], bool(zeroed))

    def read(self, name: str) -> NDArray[Any]:
        """Returns a copy of what is held for a tied input."""
        words = self._core.read(encoded(name))
        return words.view(self._binder.spec(str(name)).dtype)

    def reset(self) -> None:
        """Frees all that is held."""
        self._core.reset()

    def _bind(self, inputs: Mapping[str, Any], stream: int | None = None) -> _core._Inputs:
        bound = self._binder.bind(inputs, stream)
        if bound[1]:
            raise UnsupportedError(
                "a state takes no sequences or maps; use Model.run for this model"
            )
        return bound
