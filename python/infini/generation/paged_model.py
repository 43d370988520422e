"""A decoder that is built from its weights, with a KV cache in blocks for many sequences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infini._core import InputError, UnsupportedError
from infini._graph_builder import GraphValue
from infini._state import State
from infini.generation import step_inputs
from infini.generation.architectures import DECODERS, Architecture
from infini.generation.architectures.config import Config
from infini.generation.architectures.decoder_network import BLOCK_SIZE, DecoderNetwork
from infini.generation.checkpoint import export_advice
from infini.generation.formats.weights import Weights
from infini.generation.ranks import LeadingState, States
from infini.generation.sampling import Draw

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
    #: With it, the chunk gets a token, and its logits only if it asks for both.
    draw: Draw | None = None
    wants_both: bool = False


class Outcome(NamedTuple):
    """What a step gives a chunk that ends its sequence."""

    logits: NDArray[np.float32] | None
    token: int | None = None


def architecture_of(config: Config, name: str) -> Architecture:
    model_type = config.get("model_type")
    if not isinstance(model_type, str) or model_type not in DECODERS:
        raise UnsupportedError(
            f'"{name}" has the model_type {model_type!r}, and no ONNX file. Infini runs '
            f"{', '.join(DECODERS)} from their weights; for another, {export_advice(name)}"
        )
    return DECODERS[model_type]


def _row_shape(tensor: GraphValue) -> list[int]:
    return [size for size in (tensor.shape or ())[1:] if isinstance(size, int)]


def _bytes_per_row(tensor: GraphValue) -> int:
    return math.prod(_row_shape(tensor)) * tensor.dtype.itemsize


def _cache_type(weights: Weights, precision: str) -> str:
    """A model that was trained in bfloat16 may need that type's range."""
    if precision == "highest":
        return "float32"
    is_bfloat = any(stored.encoding == "bfloat16" for stored in weights.tensors.values())
    return "bfloat16" if is_bfloat else "float16"


def _bucket(count: int) -> int:
    """The next power of two, so that few sets of shapes occur."""
    return count and 1 << (count - 1).bit_length()


def _padded(inputs: dict[str, NDArray[np.int64]], size: int) -> dict[str, NDArray[np.int64]]:
    """Of a step with one token for each sequence. What it adds belongs to none of them."""
    added = size - len(inputs["tokens"])
    fills = {"blocks": -1, "starts": inputs["starts"][-1]}
    return {
        name: np.concatenate([array, np.full((added, *array.shape[1:]), fills.get(name, 0))])
        for name, array in inputs.items()
    }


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
        samples: bool = False,
    ) -> None:
        """With `samples`, a step is shaped for a device: it chooses tokens, and pads its batch."""
        self.samples = samples
        net = DecoderNetwork(
            weights, config, _cache_type(weights, load_options["precision"]), **load_options
        )
        logits = architecture(net)
        net.refuse_unread()
        self.vocabulary: int = config["vocab_size"]
        self._divide_memory(net, context_length, cache_bytes, max_sequences)
        #: The cache must hold a whole sequence.
        self.context_length = min(context_length, self.block_count * BLOCK_SIZE)

        updated = net.caches | net.states
        outputs = net.sampled(logits) if samples else {"logits": logits}
        self.model = net.graph.build(outputs | {f"new {name}": x for name, x in updated.items()})
        group = load_options["group"]
        self.states = States(self.model, group)
        rows = {name: self.block_count * parts for name, parts in net.parts_per_block.items()}
        self._shapes = {
            name: [rows.get(name, self.max_sequences + 1), *_row_shape(tensor)]
            for name, tensor in updated.items()
        }
        self._zeroed = {*net.states}
        self._held: State | LeadingState | None = None
        if group is None:  # Other ranks can take part only once they follow.
            self._state()

    def _state(self) -> State | LeadingState:
        if self._held is None:
            state = self.states.new({f"new {name}": name for name in self._shapes})
            for name, shape in self._shapes.items():
                state.allocate(name, shape, zeroed=name in self._zeroed)
            self._held = state
        return self._held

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

    def run(self, chunks: Sequence[Chunk]) -> list[Outcome]:
        """Gives one for each chunk that wants logits."""
        inputs: dict[str, NDArray[Any]] = self.inputs(chunks)
        if not self.samples:
            return [*map(Outcome, self.run_fields(inputs)["logits"])]
        last = [chunk for chunk in chunks if chunk.wants_logits]
        # A recurrent state has no place that padding could be written to.
        if len(inputs["tokens"]) == len(last) and not self.is_recurrent:
            inputs = _padded(inputs, _bucket(len(last)))
        draws = [chunk.draw or Draw() for chunk in last]
        draws += [Draw()] * (len(inputs["last_tokens"]) - len(last))
        for name, default in Draw._field_defaults.items():
            inputs[name] = np.array([getattr(draw, name) for draw in draws], type(default))
        wanted = [row for row, chunk in enumerate(last) if chunk.draw is None or chunk.wants_both]
        inputs["wanted_rows"] = np.resize(np.array(wanted, np.int64), _bucket(len(wanted)))
        outputs = self.run_fields(inputs)
        logits = dict(zip(wanted, outputs["logits"], strict=False))
        return [
            Outcome(logits.get(row), None if chunk.draw is None else int(outputs["chosen"][row]))
            for row, chunk in enumerate(last)
        ]

    def run_fields(self, fields: dict[str, NDArray[Any]]) -> dict[str, Any]:
        return self._state().run(step_inputs.pack(fields))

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
