"""The architectures that run from their weights. Each is a function that writes a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from infini._graph_builder import GraphValue
from infini.generation.architectures import (
    gemma3,
    llama,
    qwen2,
    qwen3,
    qwen3_5,
    qwen3_moe,
    qwen3_next,
)
from infini.generation.architectures.decoder_network import DecoderNetwork

#: It gives the logits of the tokens that `DecoderNetwork.last` picks.
Architecture: TypeAlias = Callable[[DecoderNetwork], GraphValue]

#: By the model_type of a config, or of its text_config.
DECODERS: dict[str, Architecture] = {
    "gemma3_text": gemma3.build,
    "llama": llama.build,
    "mistral": llama.build,
    "qwen2": qwen2.build,
    "qwen3": qwen3.build,
    "qwen3_5_moe_text": qwen3_5.build,
    "qwen3_5_text": qwen3_5.build,
    "qwen3_moe": qwen3_moe.build,
    "qwen3_next": qwen3_next.build,
}
