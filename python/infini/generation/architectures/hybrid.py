"""What Qwen's hybrids share: most layers have the gated delta rule, the rest gated attention."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from infini._graph_builder import GraphValue
from infini.generation.architectures.config import Config
from infini.generation.architectures.decoder_network import DecoderNetwork
from infini.generation.architectures.experts import mix_experts
from infini.generation.architectures.network import width_of
from infini.generation.architectures.rotary import Rotary


class DeltaSizes:
    def __init__(self, config: Config) -> None:
        self.key_heads: int = config["linear_num_key_heads"]
        self.heads: int = config["linear_num_value_heads"]
        self.key_size: int = config["linear_key_head_dim"]
        self.value_size: int = config["linear_value_head_dim"]
        self.keys = self.key_heads * self.key_size
        self.values = self.heads * self.value_size


def build(
    net: DecoderNetwork,
    project: Callable[[DecoderNetwork, GraphValue, str], list[GraphValue]],
    feed_forward: Callable[[DecoderNetwork, GraphValue, int], GraphValue],
) -> GraphValue:
    """`project` gives a delta layer's queries, keys and values together, and then z, b and a."""
    norm, rotary = partial(net.rms_norm, adds_one=True), Rotary(net, may_be_partial=True)
    net.config.accept("full_attention_interval")
    x = net.embed_tokens()
    for index, kind in enumerate(net.config.layer_types("full_attention", "linear_attention")):
        layer = f"model.layers.{index}"
        normed = norm(x, f"{layer}.input_layernorm")
        if kind == "full_attention":
            x += gated_attention(net, normed, f"{layer}.self_attn", rotary)
        else:
            x += delta_net(
                net, f"{layer}.linear_attn", project(net, normed, f"{layer}.linear_attn")
            )
        x += feed_forward(net, norm(x, f"{layer}.post_attention_layernorm"), index)
    return net.logits(norm(net.last(x), "model.norm"))


def gated_attention(net: DecoderNetwork, x: GraphValue, name: str, rotary: Rotary) -> GraphValue:
    config, size, has_bias = net.config, net.head_size, net.config.get("attention_bias")
    config.choice("attn_output_gate", [True], True)
    heads = config["num_attention_heads"]
    both = net.linear(x, f"{name}.q_proj", 2 * heads * size, has_bias).reshape(
        [-1, heads, 2 * size]
    )
    query, gate = net.split(both, size, size)
    key = net.heads(x, f"{name}.k_proj", config["num_key_value_heads"], has_bias)
    value = net.heads(x, f"{name}.v_proj", config["num_key_value_heads"], has_bias)
    query = rotary(net.rms_norm(query, f"{name}.q_norm", adds_one=True))
    key = rotary(net.rms_norm(key, f"{name}.k_norm", adds_one=True))
    mixed = net.attend(query, key, value) * net.apply("sigmoid", gate).reshape([-1, heads * size])
    return net.linear(mixed, f"{name}.o_proj", config["hidden_size"], has_bias)


def delta_net(net: DecoderNetwork, name: str, projections: list[GraphValue]) -> GraphValue:
    mixed, z, b, a = projections
    sizes, taps, channels = (
        DeltaSizes(net.config),
        net.config["linear_conv_kernel_dim"],
        width_of(mixed),
    )
    weight = net.array(f"{name}.conv1d.weight", channels, 1, taps)[:, 0]
    mixed = net.activate(net.carry("causal_conv", mixed, [channels, taps - 1], weight))
    query, key, value = net.split(mixed, sizes.keys, sizes.keys, sizes.values)

    rates = -np.exp(net.array(f"{name}.A_log", sizes.heads))
    decay = net.apply("softplus", a + net.array(f"{name}.dt_bias", sizes.heads)) * rates
    by_head = [-1, sizes.heads, sizes.value_size]
    result = net.carry(
        "gated_delta_rule",
        value.reshape(by_head),
        [sizes.heads, sizes.value_size, sizes.key_size],
        *(x.reshape([1, -1, sizes.key_heads, sizes.key_size]) for x in (query, key)),
        *(x.reshape([1, -1, sizes.heads]) for x in (decay, net.apply("sigmoid", b))),
        normalize=True,
    )
    gated = net.rms_norm(result, f"{name}.norm") * net.apply("silu", z.reshape(by_head))
    return net.linear(
        gated.reshape([-1, sizes.values]), f"{name}.out_proj", net.config["hidden_size"]
    )


def with_shared_expert(
    net: DecoderNetwork, x: GraphValue, name: str, renormalizes: bool
) -> GraphValue:
    routed = mix_experts(net, x, name, net.config["num_experts"], renormalizes)
    shared = net.gated_mlp(
        x, f"{name}.shared_expert", net.config["shared_expert_intermediate_size"]
    )
    return routed + shared * net.apply("sigmoid", net.linear(x, f"{name}.shared_expert_gate", 1))
