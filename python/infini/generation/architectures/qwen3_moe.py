"""Qwen 3's mixture of experts."""

from __future__ import annotations

from infini._graph_builder import GraphValue
from infini.generation.architectures import qwen3
from infini.generation.architectures.config import Config
from infini.generation.architectures.decoder_network import DecoderNetwork
from infini.generation.architectures.experts import mix_experts
from infini.generation.architectures.rotary import Rotary


def build(net: DecoderNetwork) -> GraphValue:
    config, rotary = net.config, Rotary(net)
    config.accept("use_sliding_window", "max_window_layers", "intermediate_size")
    x = net.embed_tokens()
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        normed = net.rms_norm(x, f"{layer}.input_layernorm")
        x += qwen3.attention(
            net, normed, f"{layer}.self_attn", rotary, config.get("sliding_window")
        )
        normed = net.rms_norm(x, f"{layer}.post_attention_layernorm")
        if has_experts(config, index):
            x += mix_experts(
                net, normed, f"{layer}.mlp", config["num_local_experts"], config["norm_topk_prob"]
            )
        else:
            x += net.gated_mlp(normed, f"{layer}.mlp", config["intermediate_size"])
    return net.logits(net.rms_norm(net.last(x), "model.norm"))


def has_experts(config: Config, layer: int) -> bool:
    is_due: bool = (layer + 1) % config["decoder_sparse_step"] == 0
    return layer not in config.get("mlp_only_layers", []) and is_due
