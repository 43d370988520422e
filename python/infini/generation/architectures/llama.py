"""Llama and Mistral."""

from __future__ import annotations

from infini._graph_builder import GraphValue
from infini.generation.architectures.decoder_network import DecoderNetwork
from infini.generation.architectures.rotary import Rotary


def build(net: DecoderNetwork) -> GraphValue:
    config, rotary = net.config, Rotary(net)
    x = net.embed_tokens()
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        x += attention(
            net, net.rms_norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn", rotary
        )
        normed = net.rms_norm(x, f"{layer}.post_attention_layernorm")
        x += net.gated_mlp(
            normed, f"{layer}.mlp", config["intermediate_size"], config.get("mlp_bias")
        )
    return net.logits(net.rms_norm(net.last(x), "model.norm"))


def attention(net: DecoderNetwork, x: GraphValue, name: str, rotary: Rotary) -> GraphValue:
    config, has_bias = net.config, net.config.get("attention_bias")
    query = net.heads(x, f"{name}.q_proj", config["num_attention_heads"], has_bias)
    key = net.heads(x, f"{name}.k_proj", config["num_key_value_heads"], has_bias)
    value = net.heads(x, f"{name}.v_proj", config["num_key_value_heads"], has_bias)
    window = config.get("sliding_window") if config["model_type"] == "mistral" else None
    mixed = net.attend(rotary(query), rotary(key), value, window)
    return net.linear(mixed, f"{name}.o_proj", config["hidden_size"], has_bias)
