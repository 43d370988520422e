"""Turns texts into embeddings with an encoder, pooled as sentence-transformers does it."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import InputError, ModelError, UnsupportedError
from infini._loading import load
from infini._model import Model
from infini.generation.architectures import bert
from infini.generation.architectures.config import Config
from infini.generation.architectures.network import Network
from infini.generation.backend import LoadOptions
from infini.generation.checkpoint import Checkpoint
from infini.generation.decoder import check_token_ids
from infini.generation.ranks import States
from infini.generation.settings import Settings, read_json
from infini.generation.tokenizer import ContextError

_ONLY_IN_ONNX = ("distilbert", "mpnet", "modernbert", "nomic_bert")
_POOLINGS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "mean": lambda states: states.mean(axis=0),
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
}
_STEP_INPUTS: dict[str, Callable[[Any], NDArray[Any]]] = {
    "input_ids": np.array,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
}
# The model may lie below a prefix, beside the heads that it was trained with.
_PREFIX, _HEADS = re.compile(r"^(bert|roberta)\."), ("pooler.", "cls.", "lm_head.")


def is_encoder(settings: Settings) -> bool:
    return settings.config.get("model_type") in (*bert.MODEL_TYPES, *_ONLY_IN_ONNX)


class TextEncoder:
    """Threads may share it."""

    def __init__(self, checkpoint: Checkpoint, settings: Settings, options: LoadOptions) -> None:
        self._tokenizer, self._encoding = settings.tokenizer, threading.Lock()
        self._vocabulary = settings.config.get("vocab_size")
        try:
            self._pool, self._normalizes = _read_modules(checkpoint)
            own = read_json(checkpoint, "sentence_bert_config.json") or {}
            self._lowers = bool(own.get("do_lower_case"))
        except (TypeError, LookupError, AttributeError) as error:
            raise ModelError(
                f'the sentence-transformers files of "{checkpoint.name}" are not valid: {error!r}'
            ) from None
        lengths = (
            own.get("max_seq_length"),
            settings.context_length,
            self._tokenizer.model_max_length,
        )
        self.context_length: int = min(length for length in lengths if length)
        self._model = _load(checkpoint, settings, options)
        self._states = States(self._model, options.group)

    def follow(self) -> None:
        """As that of a `TextModel`."""
        self._states.follow()

    def encode(self, text: str | Sequence[int]) -> list[int]:
        """A text that is too long is refused, since cutting it would lose the rest unnoticed."""
        if len(text) == 0:
            raise InputError("an input is empty")
        if isinstance(text, str):
            with self._encoding:
                text = self._tokenizer.encode(text.lower() if self._lowers else text, verbose=False)
        ids = [*map(int, text)]
        if len(ids) > self.context_length:
            raise ContextError(
                f"an input has {len(ids)} tokens, but the model takes {self.context_length}"
            )
        check_token_ids(ids, self._vocabulary)
        return ids

    def embed(self, ids: Sequence[int]) -> NDArray[np.float32]:
        inputs = {
            spec.name: _STEP_INPUTS[spec.name]([ids]).astype(spec.dtype)
            for spec in self._model.inputs
        }
        states = next(iter(self._states.new({}).run(inputs).values()))
        embedding = self._pool(states[0].astype(np.float64))
        if not np.isfinite(embedding).all():
            raise ModelError(
                "the model gave values that are not finite; its weights may be damaged"
            )
        if self._normalizes:
            embedding = embedding / max(float(np.linalg.norm(embedding)), 1e-12)
        return embedding.astype(np.float32)


def _read_modules(checkpoint: Checkpoint) -> tuple[Callable[[NDArray[Any]], NDArray[Any]], bool]:
    """The pooling, and whether its result is normalised. Without the files, it is a unit mean."""
    modules = read_json(checkpoint, "modules.json")
    if modules is None:
        return _POOLINGS["mean"], True
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise UnsupportedError(
            f'modules.json of "{checkpoint.name}" has {", ".join(kinds)}, but Infini knows only '
            "Transformer, Pooling and Normalize"
        )
    pooling = read_json(checkpoint, "1_Pooling/config.json")
    flags = [key for key, value in pooling.items() if key.startswith("pooling_mode_") and value]
    mode = pooling.get("pooling_mode") or "+".join(
        re.sub("^pooling_mode_|_tokens?$", "", flag) for flag in flags
    )
    if mode not in _POOLINGS:
        raise UnsupportedError(
            f'"{checkpoint.name}" pools by {mode}, but Infini knows only {", ".join(_POOLINGS)}'
        )
    return _POOLINGS[mode], "Normalize" in kinds


def _load(checkpoint: Checkpoint, settings: Settings, options: LoadOptions) -> Model:
    if checkpoint.format == "onnx":
        model = load(checkpoint.fetch_model(), **options.for_engine())
        is_fed = all(spec.name in _STEP_INPUTS for spec in model.inputs)
        if not is_fed or model.outputs[0].name not in ("last_hidden_state", "token_embeddings"):
            raise UnsupportedError(
                f'"{checkpoint.name}" must take {", ".join(_STEP_INPUTS)} or fewer, and give '
                "last_hidden_state first"
            )
        return model

    config = Config.complete(settings.config, f'config.json of "{checkpoint.name}"')
    config.choice("model_type", bert.MODEL_TYPES)
    weights = checkpoint.fetch_weights()
    weights.tensors = {
        _PREFIX.sub("", name).replace(".gamma", ".weight").replace(".beta", ".bias"): stored
        for name, stored in weights.tensors.items()
        if not _PREFIX.sub("", name).startswith(_HEADS)
    }
    net = Network(weights, config, **options.for_engine())
    states = bert.build(net, net.graph.input("input_ids", "int64", [1, "tokens"]))
    net.refuse_unread()
    return net.graph.build({"last_hidden_state": states})
