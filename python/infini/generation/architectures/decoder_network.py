"""A decoder's graph, for the new tokens of several sequences that lie end to end."""

from __future__ import annotations

from typing import Any

import numpy as np

from infini._core import UnsupportedError
from infini._graph_builder import GraphValue
from infini.generation import step_inputs
from infini.generation.architectures.config import Config
from infini.generation.architectures.network import Network, width_of
from infini.generation.formats.weights import Weights
from infini.generation.sampling import Draw

#: The tokens in a block of the KV cache.
BLOCK_SIZE = 16


class DecoderNetwork(Network):
    """Activations are [tokens, ...]. Lengths and places are inputs, so they change no plan."""

    def __init__(
        self, weights: Weights, config: Config, cache_type: str, /, **load_options: Any
    ) -> None:
        super().__init__(weights, config, **load_options)
        config.choice("is_causal", [True], True)  # transformers reads it in any config.
        self._cache_type = cache_type
        self._ranks: int = load_options["group"].size if load_options.get("group") else 1
        self._step = step_inputs.declare(self.graph)
        self.tokens, self.positions = self._step["tokens"], self._step["positions"]
        #: The tensors that a step updates, by the name of their input. The first axis of a KV cache
        #: has some parts for each block, and that of a recurrent state one for each sequence.
        self.caches: dict[str, GraphValue] = {}
        self.parts_per_block: dict[str, int] = {}
        self.states: dict[str, GraphValue] = {}

    @property
    def head_size(self) -> int:
        config = self.config
        return int(config.get("head_dim", config["hidden_size"] // config["num_attention_heads"]))

    def embed_tokens(self) -> GraphValue:
        return self.embed(
            self.tokens, "model.embed_tokens", self.config["vocab_size"], self.config["hidden_size"]
        )

    def heads(self, x: GraphValue, name: str, count: int, has_bias: bool = False) -> GraphValue:
        """A linear layer that gives [tokens, count, head size]."""
        return self.linear(x, name, count * self.head_size, has_bias).reshape(
            [-1, count, self.head_size]
        )

    def attend(
        self,
        query: GraphValue,
        key: GraphValue,
        value: GraphValue,
        window: int | None = None,
        **settings: float,
    ) -> GraphValue:
        """Caches the keys and values, and gives [tokens, heads * size] of causal attention.

        A query sees `window` keys, its own included. `settings` may have a scale and a softcap.
        """
        if self._ranks > 1:
            query, key, value = self._own_heads(query, key, value)
        size, heads = width_of(key), _heads_of(key)
        name = f"cache.{len(self.caches)}"
        # A block holds each head's keys together, and then each head's values.
        cache = self.graph.input(name, self._cache_type, [None, BLOCK_SIZE, size])
        parts = self._step["blocks"].reshape([-1, 1]) * (2 * heads) + np.arange(2 * heads)
        slots = parts * BLOCK_SIZE + self.apply("remainder", self.positions, BLOCK_SIZE).reshape(
            [-1, 1]
        )
        entries = self.apply("concat", key, value, axis=1).cast(self._cache_type)
        cache = self.apply("write_cache", cache, entries.reshape([-1, size]), slots.reshape([-1]))
        self.caches[name] = cache
        self.parts_per_block[name] = 2 * heads

        blocks = cache.reshape([-1, 2 * heads, BLOCK_SIZE, size]).transpose([0, 2, 1, 3])
        keys, values = (
            self.apply("slice", blocks, [first], [first + heads], [2]) for first in (0, heads)
        )
        left = -1 if window is None else window - 1
        tables = self._step["lengths"], self._step["tables"], self._step["starts"]
        result = self.apply("paged_attention", query, keys, values, *tables, left=left, **settings)
        if self._ranks > 1:
            result = self.apply("join_parts", result, axis=1, ranks=self._ranks)
        return self.apply("flatten", result, axis=1)

    def _own_heads(self, query: GraphValue, key: GraphValue, value: GraphValue) -> list[GraphValue]:
        """So each rank caches only its own. The engine splits the layers around them."""
        ranks, heads, key_heads = self._ranks, _heads_of(query), _heads_of(key)
        if heads % ranks or (key_heads % ranks and ranks % key_heads):
            fitting = [
                str(count)
                for count in range(1, heads + 1)
                if heads % count == 0 and (key_heads % count == 0 or count % key_heads == 0)
            ]
            raise UnsupportedError(
                f"{ranks} ranks do not divide the {heads} heads and {key_heads} key heads of this "
                f"model; use one of {', '.join(fitting)}"
            )
        return [self.apply("own_part", x, axis=1, ranks=ranks) for x in (query, key, value)]

    def carry(
        self, op: str, x: GraphValue, state: list[int], *more: Any, **settings: Any
    ) -> GraphValue:
        """Runs causal_conv or gated_delta_rule along each sequence, with a state of this shape."""
        name = f"state.{len(self.states)}"
        pool = self.graph.input(name, "float32", [None, *state])
        places = self._step["starts"], self._step["sources"], self._step["targets"]
        batch = self.apply("unsqueeze", x, [0])
        result, self.states[name] = self.graph.apply_for_all(
            op, batch, pool, *places, *more, **settings
        )
        return self.apply("squeeze", result, [0])

    def last(self, x: GraphValue) -> GraphValue:
        """The rows of the tokens whose successors are to be chosen."""
        return self.apply("gather", x, self._step["last_tokens"])

    def logits(self, x: GraphValue) -> GraphValue:
        """As in transformers, a head that the checkpoint holds counts even if it is tied."""
        is_tied = self.config.get("tie_word_embeddings") and not self.weights.find("lm_head.weight")
        return self.linear(
            x, "model.embed_tokens" if is_tied else "lm_head", self.config["vocab_size"]
        )

    def sampled(self, logits: GraphValue) -> dict[str, GraphValue]:
        """A token for each row, by the fields of its `Draw`, and the logits of the wanted rows."""
        settings = [self._step[name] for name in Draw._fields]
        checked = logits + (logits - logits)  # An infinity becomes NaN, which `sample` refuses.
        return {
            "chosen": self.apply("sample", checked, *settings, filter="top_k_first"),
            "logits": self.apply("gather", logits, self._step["wanted_rows"]),
        }


def _heads_of(x: GraphValue) -> int:
    return width_of(x.transpose([0, 2, 1]))
