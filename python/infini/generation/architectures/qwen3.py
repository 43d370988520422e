"""Qwen 3, which normalises each head's query and key."""

from __future__ import annotations

from infini._graph_builder import GraphValue
from infini.generation.architectures.decoder_network import DecoderNetwork
from infini.generation.architectures.qwen2 import windows
from infini.generation.architectures.rotary import Rotary


def build(net: DecoderNetwork) -> GraphValue:
    rotary, x = Rotary(net), net.embed_tokens()
    for index, window in enumerate(windows(net.config)):
        layer = f"model.layers.{index}"
        normed = net.rms_norm(x, f"{layer}.input_layernorm")
        x += attention(net, normed, f"{layer}.self_attn", rotary, window)
        normed = net.rms_norm(x, f"{layer}.post_attention_layernorm")
        x += net.gated_mlp(normed, f"{layer}.mlp", net.config["intermediate_size"])
    return net.logits(net.rms_norm(net.last(x), "model.norm"))


def attention(
    net: DecoderNetwork, x: GraphValue, name: str, rotary: Rotary, window: int | None
) -> GraphValue:
    config, has_bias = net.config, net.config.get("attention_bias")
    query = net.heads(x, f"{name}.q_proj", config["num_attention_heads"], has_bias)
    key = net.heads(x, f"{name}.k_proj", config["num_key_value_heads"], has_bias)
    value = net.heads(x, f"{name}.v_proj", config["num_key_value_heads"], has_bias)
    query, key = net.rms_norm(query, f"{name}.q_norm"), net.rms_norm(key, f"{name}.k_norm")
    mixed = net.attend(rotary(query), rotary(key), value, window)
    return net.linear(mixed, f"{name}.o_proj", config["hidden_size"], has_bias)
