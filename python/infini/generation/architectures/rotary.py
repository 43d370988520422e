"""Rotary embedding, with its scalings for long contexts."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from infini._graph_builder import GraphValue
from infini.generation.architectures.config import Config
from infini.generation.architectures.decoder_network import DecoderNetwork
from infini.generation.architectures.network import width_of


class Rotary:
    """Rotates heads [tokens, heads, size] by their positions. A step computes its own angles."""

    def __init__(
        self, net: DecoderNetwork, parameters: Config | None = None, may_be_partial: bool = False
    ) -> None:
        parameters = parameters or net.config.section("rope_parameters")
        # For text, the three positions of a multimodal rotation are the same.
        parameters.accept("type", "mrope_section", "mrope_interleaved")
        share = parameters.get("partial_rotary_factor", 1) if may_be_partial else 1
        parameters.choice("partial_rotary_factor", [share], share)
        net.config.choice("partial_rotary_factor", [share], share)
        self._net, self._size = net, int(net.head_size * share)
        frequencies, gain = _frequencies(parameters, self._size)
        if net.weights.find("rope_freqs.weight"):  # That is how GGUF holds Llama 3's scaling.
            frequencies = frequencies / net.array("rope_freqs.weight", self._size // 2)
        angles = net.positions.cast("float32").reshape([-1, 1]) * frequencies.astype(np.float32)
        self._tables = [net.apply(function, angles) * gain for function in ("cos", "sin")]
        self._rows = net.apply("range", 0, net.positions.size(0), 1)

    def __call__(self, x: GraphValue) -> GraphValue:
        net, rest = self._net, width_of(x) - self._size
        turned, *kept = net.split(x, self._size, rest) if rest else [x]
        turned = net.apply(
            "rope", turned, self._rows, *self._tables, interleaved=net.weights.rotates_neighbours
        )
        return net.apply("concat", turned, *kept, axis=-1) if kept else turned


def _frequencies(parameters: Config, size: int) -> tuple[NDArray[np.floating], float]:
    """Those of the pairs, and the factor of the cosines and sines."""
    base = parameters["rope_theta"]
    # In float32, as the models were trained.
    plain = 1 / np.float32(base) ** (np.arange(0, size, 2, dtype=np.float32) / size)
    kind = parameters.choice(
        "rope_type", ["default", "dynamic", "linear", "llama3", "yarn"], "default"
    )
    if kind in ("default", "dynamic"):  # They differ only beyond the context.
        parameters.accept("factor")
        return plain, 1.0
    factor = parameters["factor"]
    if kind == "linear":
        return plain / factor, 1.0

    trained = parameters["original_max_position_embeddings"]
    if kind == "llama3":
        low, high = parameters["low_freq_factor"], parameters["high_freq_factor"]
        kept = np.clip((trained * plain / (2 * math.pi) - low) / (high - low), 0, 1)
        return plain * (kept + (1 - kept) / factor), 1.0

    def pair_with(turns: float) -> float:
        return size * math.log(trained / (turns * 2 * math.pi)) / (2 * math.log(base))

    first, last = (
        pair_with(parameters.get("beta_fast", 32)),
        pair_with(parameters.get("beta_slow", 1)),
    )
    if parameters.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, size - 1)
    stretched = np.clip((np.arange(size // 2) - first) / (last - first or 1e-3), 0, 1)
    gain = parameters.get("attention_factor", 1 + 0.1 * math.log(max(factor, 1)))
    return plain * (1 - stretched + stretched / factor), float(gain)
