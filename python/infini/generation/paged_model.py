"""A decoder that is built from its weights, with a KV cache in blocks for many sequences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import InputError, UnsupportedError
from infini._graph_builder import GraphValue
from infini.generation.architectures import DECODERS, Architecture
from infini.generation.architectures.config import Config
from infini.generation.architectures.decoder_network import BLOCK_SIZE, DecoderNetwork
from infini.generation.checkpoint import export_advice
from infini.generation.formats.weights import Weights
from infini.generation.ranks import States

#: Without a budget, the cache holds so many contexts, up to so many bytes.
_DEFAULT_CONTEXTS, _LARGEST_DEFAULT = 2, 4 << 30
#: The recurrent state that is always zero, from which every sequence starts.
EMPTY_STATE = 0


@dataclass
class Chunk:
    """The tokens that a step feeds to one sequence."""

    tokens: Sequence[int]
    #: How many of its tokens are in the cache already.
    past: int
    blocks: Sequence[int]
    state: int
    wants_logits: bool


def architecture_of(config: Config, name: str) -> Architecture:
    model_type = config.get("model_type")
    if not isinstance(model_type, str) or model_type not in DECODERS:
        raise UnsupportedError(
            f'"{name}" has the model_type {model_type!r}, and no ONNX file. Infini runs '
            f"{', '.join(DECODERS)} from their weights; for another, {export_advice(name)}"
        )
    return DECODERS[model_type]


def _bytes_per_row(tensor: GraphValue) -> int:
    return (
        math.prod(size for size in (tensor.shape or ())[1:] if isinstance(size, int))
        * tensor.dtype.itemsize
    )


class PagedModel:
    """It serves one call at a time, and leaves it to its caller whose the blocks and states are."""

    def __init__(
        self,
        weights: Weights,
        config: Config,
        architecture: Architecture,
        *,
        context_length: int,
        cache_bytes: int | None,
        max_sequences: int,
        load_options: dict[str, Any],
    ) -> None:
        cache_type = "float32" if load_options["precision"] == "highest" else "float16"
        net = DecoderNetwork(weights, config, cache_type, **load_options)
        logits = architecture(net)
        net.refuse_unread()
        self.vocabulary: int = config["vocab_size"]
        self._divide_memory(net, context_length, cache_bytes, max_sequences)
        #: The cache must hold a whole sequence.
        self.context_length = min(context_length, self.block_count * BLOCK_SIZE)

        updated = net.caches | net.states
        self.model = net.graph.build(
            {"logits": logits, **{f"new {name}": x for name, x in updated.items()}}
        )
        group = load_options["group"]
        self.states = States(self.model, group)
        if group is None or group.rank == 0:
            self._state = self.states.new({f"new {name}": name for name in updated})
            self._allocate(net)

    def _allocate(self, net: DecoderNetwork) -> None:
        for name, tensor in (net.caches | net.states).items():
            is_cache = name in net.caches
            rows = (
                self.block_count * net.parts_per_block[name] if is_cache else self.max_sequences + 1
            )
            shape = [rows, *(size for size in (tensor.shape or ())[1:] if isinstance(size, int))]
            self._state.allocate(name, shape, zeroed=not is_cache)

    def _divide_memory(
        self, net: DecoderNetwork, context: int, budget: int | None, max_sequences: int
    ) -> None:
        """Recurrent states get at most half of the budget."""
        block_bytes = max(
            sum(_bytes_per_row(x) * net.parts_per_block[name] for name, x in net.caches.items()), 1
        )
        state_bytes = sum(map(_bytes_per_row, net.states.values()))
        if budget is None:
            for_contexts = _DEFAULT_CONTEXTS * -(-context // BLOCK_SIZE) * block_bytes
            budget = min(for_contexts + 2 * (max_sequences + 1) * state_bytes, _LARGEST_DEFAULT)
        self.is_recurrent = state_bytes > 0
        self.max_sequences = (
            min(max_sequences, budget // 2 // state_bytes - 1) if state_bytes else max_sequences
        )
        self.block_count = min(
            (budget - (self.max_sequences + 1) * state_bytes) // block_bytes,
            max_sequences * -(-context // BLOCK_SIZE) * _DEFAULT_CONTEXTS,
        )
        if self.max_sequences < 1 or self.block_count < 1:
            needed = max(4 * state_bytes, block_bytes + 2 * state_bytes)
            raise InputError(
                f"the KV cache has {budget} bytes, but this model needs at least {needed}"
            )

    def run(self, chunks: Sequence[Chunk]) -> NDArray[np.float32]:
        """Gives a row of logits for each chunk that wants one."""
        logits: NDArray[np.float32] = self._state.run(self.inputs(chunks))["logits"]
        return logits

    def inputs(self, chunks: Sequence[Chunk]) -> dict[str, NDArray[np.int64]]:
        # The tables keep one width, so that a sequence which grows needs no new plan.
        tables = np.empty((len(chunks), -(-self.context_length // BLOCK_SIZE)), np.int64)
        lists: dict[str, list[int]] = {
            name: []
            for name in (
                "tokens",
                "positions",
                "blocks",
                "lengths",
                "last_tokens",
                "sources",
                "targets",
            )
        }
        lists["starts"] = [0]
        for table, chunk in zip(tables, chunks, strict=True):
            positions = range(chunk.past, chunk.past + len(chunk.tokens))
            table[: len(chunk.blocks)] = chunk.blocks
            lists["tokens"] += chunk.tokens
            lists["positions"] += positions
            lists["blocks"] += [chunk.blocks[position // BLOCK_SIZE] for position in positions]
            lists["lengths"].append(positions.stop)
            lists["starts"].append(len(lists["tokens"]))
            lists["last_tokens"] += [len(lists["tokens"]) - 1] * chunk.wants_logits
            lists["sources"].append(chunk.state if chunk.past else EMPTY_STATE)
            lists["targets"].append(chunk.state)
        return {
            "tables": tables,
            **{name: np.array(values, np.int64) for name, values in lists.items()},
        }
