"""Qwen 2 and 2.5."""

from __future__ import annotations

from infini._graph_builder import GraphValue
from infini.generation.architectures.config import Config
from infini.generation.architectures.decoder_network import DecoderNetwork
from infini.generation.architectures.rotary import Rotary


def build(net: DecoderNetwork) -> GraphValue:
    config, rotary = net.config, Rotary(net)
    x = net.embed_tokens()
    for index, window in enumerate(windows(config)):
        layer = f"model.layers.{index}"
        normed, name = net.rms_norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn"
        query = net.heads(normed, f"{name}.q_proj", config["num_attention_heads"], has_bias=True)
        key = net.heads(normed, f"{name}.k_proj", config["num_key_value_heads"], has_bias=True)
        value = net.heads(normed, f"{name}.v_proj", config["num_key_value_heads"], has_bias=True)
        mixed = net.attend(rotary(query), rotary(key), value, window)
        x += net.linear(mixed, f"{name}.o_proj", config["hidden_size"])
        normed = net.rms_norm(x, f"{layer}.post_attention_layernorm")
        x += net.gated_mlp(normed, f"{layer}.mlp", config["intermediate_size"])
    return net.logits(net.rms_norm(net.last(x), "model.norm"))


def windows(config: Config) -> list[int | None]:
    """The sliding window of each layer."""
    config.accept("use_sliding_window", "max_window_layers")
    window = config.get("sliding_window")
    kinds = config.layer_types("full_attention", "sliding_attention")
    return [window if kind == "sliding_attention" else None for kind in kinds]
