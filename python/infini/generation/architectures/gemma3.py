"""Gemma 3, for text. Most of its layers have a sliding window, and a rotation of their own."""

from __future__ import annotations

from functools import partial

from infini._graph_builder import GraphValue
from infini.generation.architectures.decoder_network import DecoderNetwork
from infini.generation.architectures.rotary import Rotary


def build(net: DecoderNetwork) -> GraphValue:
    config, norm = net.config, partial(net.rms_norm, adds_one=True)
    config.accept("sliding_window_pattern")
    windows = {"full_attention": None, "sliding_attention": config["sliding_window"]}
    rotations = config.section("rope_parameters")
    rotary = {kind: Rotary(net, rotations.section(kind)) for kind in windows}
    scale, has_bias = config["query_pre_attn_scalar"] ** -0.5, config.get("attention_bias")

    x = net.embed_tokens() * config["hidden_size"] ** 0.5
    for index, kind in enumerate(config.layer_types(*windows)):
        layer = f"model.layers.{index}"
        normed, name = norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn"
        query = net.heads(normed, f"{name}.q_proj", config["num_attention_heads"], has_bias)
        key = net.heads(normed, f"{name}.k_proj", config["num_key_value_heads"], has_bias)
        value = net.heads(normed, f"{name}.v_proj", config["num_key_value_heads"], has_bias)
        query = rotary[kind](norm(query, f"{name}.q_norm"))
        key = rotary[kind](norm(key, f"{name}.k_norm"))
        mixed = net.attend(query, key, value, windows[kind], scale=scale)
        attended = net.linear(mixed, f"{name}.o_proj", config["hidden_size"], has_bias)
        x += norm(attended, f"{layer}.post_attention_layernorm")

        normed = norm(x, f"{layer}.pre_feedforward_layernorm")
        fed = net.gated_mlp(
            normed, f"{layer}.mlp", config["intermediate_size"], activation="hidden_activation"
        )
        x += norm(fed, f"{layer}.post_feedforward_layernorm")

    logits = net.logits(norm(net.last(x), "model.norm"))
    cap = config.get("final_logit_softcapping")
    return net.apply("tanh", logits / cap) * cap if cap else logits
