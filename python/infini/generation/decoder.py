"""Drives a decoder: token ids in, logits out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import InputError, ModelError, UnsupportedError
from infini._loading import load
from infini._model import Model
from infini._tensors import TensorSpec
from infini.distributed import Group
from infini.generation.checkpoint import export_advice
from infini.generation.ranks import States
from infini.generation.thresholds import Thresholds

#: The most tokens of a prompt in one run. Activations and unfused attention scores grow with it.
PREFILL_CHUNK = 512

_PAST, _PRESENT = "past_key_values.", "present."

# Each makes an input from the length of the KV cache before the step, and after it.
_STEP_INPUTS: dict[str, Callable[[int, int], NDArray[Any]]] = {
    "attention_mask": lambda past, total: np.ones((1, total), np.int64),
    "position_ids": lambda past, total: np.arange(past, total)[np.newaxis],
    "cache_position": np.arange,
    "token_type_ids": lambda past, total: np.zeros((1, total - past), np.int64),
    "use_cache_branch": lambda past, total: np.array([past > 0]),
    "num_logits_to_keep": lambda past, total: np.array([1]),
}


def check_token_ids(ids: Sequence[int], vocabulary: int | None) -> None:
    if len(ids) == 0:
        raise InputError("there are no tokens to feed")
    if min(ids) < 0:
        raise InputError(f"a token id cannot be negative, but is {min(ids)}")
    if vocabulary is not None and max(ids) >= vocabulary:
        raise InputError(
            f"token {max(ids)} is outside the model's vocabulary of {vocabulary}; "
            "the tokenizer may belong to another model"
        )


def load_decoder(path: Path, **options: Any) -> DecoderModel:
    """Loads a model so that it computes logits for its last position only."""
    try:
        model = load(path, last_position=["logits"], **options)
    except InputError:
        # If the fault is not in the options, the model has no logits, and this says what it has.
        DecoderModel(load(path, **options), path)
        raise
    return DecoderModel(model, path, options.get("group"))


class DecoderModel:
    """A model that can generate text, and how to feed it."""

    def __init__(self, model: Model, path: Path, group: Group | None = None) -> None:
        inputs = {spec.name: spec for spec in model.inputs + model.optional_inputs}
        outputs = {spec.name: spec for spec in model.outputs}
        ties = _ties(inputs, outputs)
        known = {"input_ids", *_STEP_INPUTS, *ties.values()}
        if unknown := [spec.name for spec in model.inputs if spec.name not in known]:
            raise UnsupportedError(
                f"the model is not a decoder of text alone: it also needs {_listed(unknown)}"
            )

        self.model = model
        self.states = States(model, group)
        self.ties = ties
        self.is_merged = "use_cache_branch" in inputs
        self.takes_one_token = _takes_one_token(inputs["input_ids"])
        self.vocabulary = _size(outputs["logits"], -1)
        self._ids = inputs["input_ids"]
        self._step_inputs = [spec for name, spec in inputs.items() if name in _STEP_INPUTS]
        self._empty_caches = {
            past: _empty_cache(inputs[past], outputs[present]) for present, past in ties.items()
        }
        # Passing a threshold needs one run that is longer than it, so several tokens at a time.
        self._thresholds = None if self.takes_one_token else self._find_thresholds(path)

    def inputs(self, ids: Sequence[int], past: int) -> dict[str, NDArray[Any]]:
        """For `ids` after `past` tokens. The first step also gets the empty KV cache."""
        inputs = {"input_ids": np.array([ids], self._ids.dtype)}
        for spec in self._step_inputs:
            value = _STEP_INPUTS[spec.name](past, past + len(ids)).astype(spec.dtype, copy=False)
            inputs[spec.name] = value.reshape(()) if spec.shape == () else value
        return inputs | self._empty_caches if past == 0 else inputs

    def thresholds(self, start: int, end: int) -> list[int]:
        """The lengths in this range past which the model switches its rotary tables."""
        return [] if self._thresholds is None else self._thresholds.between(start, end)

    def _find_thresholds(self, path: Path) -> Thresholds:
        try:
            return Thresholds(path, self.ties, lambda length: self.inputs([0] * length, past=0))
        except (OSError, EOFError) as error:
            raise ModelError(f'"{path}" changed while it was being loaded: {error}') from None


class Decoder:
    """One sequence and its KV cache. Any number of them may share a model."""

    def __init__(self, model: DecoderModel, chunk: int = PREFILL_CHUNK) -> None:
        self._model = model
        self._chunk = chunk
        self._state = model.states.new(model.ties)
        self._fed: list[int] = []
        self._rewound: dict[str, NDArray[Any]] = {}  # The KV cache that the next run starts from.

    @property
    def length(self) -> int:
        """The number of tokens in the KV cache."""
        return len(self._fed)

    def feed(self, ids: Sequence[int]) -> NDArray[np.float32]:
        """Appends tokens, and returns the logits of the next one. After a failure, `reset`."""
        check_token_ids(ids, self._model.vocabulary)
        if self._passed(len(ids)):
            ids = [*self._fed, *ids]
            self.reset()
        while len(ids) > 0:
            count = self._next_chunk(len(ids))
            logits, ids = self._run(ids[:count]), ids[count:]
        return np.asarray(logits.reshape(-1, logits.shape[-1])[-1], np.float32)

    def reset(self) -> None:
        """Starts a new sequence."""
        self._state.reset()
        self._fed, self._rewound = [], {}

    def reusable(self, ids: Sequence[int]) -> int:
        """How many of the first of these tokens the KV cache can serve."""
        # A merged model would take the rest one by one, and past a threshold all keys differ.
        if self._model.is_merged or self._model.thresholds(0, self.length):
            return 0
        differences = (n for n, (a, b) in enumerate(zip(self._fed, ids, strict=False)) if a != b)
        return next(differences, min(self.length, len(ids)))

    def rewind(self, length: int) -> None:
        """Keeps the first tokens, or none if the model has dropped any from its KV cache."""
        if length == self.length:
            return
        caches = self._rewound or {
            past: self._state.read(past) for past in self._model.ties.values()
        }
        kept = (
            self._fed[:length] if all(x.shape[-2] == self.length for x in caches.values()) else []
        )
        self.reset()
        if kept:
            self._fed = kept
            self._rewound = {past: x[..., :length, :] for past, x in caches.items()}

    def _passed(self, count: int) -> list[int]:
        """The thresholds that so many more tokens would pass."""
        return self._model.thresholds(self.length, self.length + count)

    def _next_chunk(self, count: int) -> int:
        # A merged model's branch with a KV cache may take only one token, and need not say so.
        if self._model.takes_one_token or (self._model.is_merged and self.length > 0):
            return 1
        if self._model.is_merged:
            return count
        # A chunk that ends before a threshold would be rotated with the wrong tables.
        return max([self._chunk, *(n + 1 for n in self._passed(count))])

    def _run(self, ids: Sequence[int]) -> NDArray[Any]:
        inputs = self._model.inputs(ids, self.length) | self._rewound
        logits: NDArray[Any] = self._state.run(inputs)["logits"]
        self._rewound = {}
        self._fed.extend(ids)
        return logits


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{name}"' for name in names[:4])
    return shown if len(names) <= 4 else f"{shown} and {len(names) - 4} more"


def _size(spec: TensorSpec, axis: int) -> int | None:
    """None unless it is fixed."""
    shape = spec.shape or ()
    size = shape[axis] if -len(shape) <= axis < len(shape) else None
    return size if isinstance(size, int) else None


def _ties(inputs: dict[str, TensorSpec], outputs: dict[str, TensorSpec]) -> dict[str, str]:
    """The input that each KV cache output is fed back to."""
    if "input_ids" not in inputs or "logits" not in outputs:
        raise UnsupportedError(
            'the model is not a decoder of text, which takes "input_ids" and gives "logits": '
            f"it takes {_listed([*inputs])} and gives {_listed([*outputs])}"
        )
    pasts = [name for name in inputs if name.startswith(_PAST)]
    if not pasts:
        raise UnsupportedError(
            f'the model is not a decoder with a KV cache: it has no "{_PAST}*" inputs. '
            f"If it is a language model, {export_advice('NAME')}"
        )
    ties = {_PRESENT + name.removeprefix(_PAST): name for name in pasts}
    if missing := [name for name in ties if name not in outputs]:
        raise ModelError(f"the model does not give back its KV cache: it lacks {_listed(missing)}")
    return ties


def _takes_one_token(ids: TensorSpec) -> bool:
    if _size(ids, 0) not in (None, 1) or _size(ids, 1) not in (None, 1):
        raise UnsupportedError(
            f'input "input_ids" is {ids.type_text()}; generating text needs a batch of 1 and a '
            "dynamic length, so export the model with dynamic axes"
        )
    return _size(ids, 1) == 1


def _empty_cache(past: TensorSpec, present: TensorSpec) -> NDArray[Any]:
    """For [batch, ..., length, size]. A size that the input leaves open is the output's."""
    rank = len(past.shape or ())
    if rank < 3 or _size(past, -2) is not None:
        raise UnsupportedError(
            f'input "{past.name}" is {past.type_text()}; generating text needs a KV cache that '
            "grows, as in [batch, heads, length, head size] with a dynamic length"
        )
    shape = [1]
    for axis in range(1, rank):
        size = 0 if axis == rank - 2 else _size(past, axis) or _size(present, axis)
        if size is None:
            raise UnsupportedError(
                f'input "{past.name}" is {past.type_text()}, and the size of its axis {axis} '
                "does not follow from the model; export it with that size fixed"
            )
        shape.append(size)
    return np.zeros(shape, past.dtype)
