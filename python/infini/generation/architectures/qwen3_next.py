"""Qwen3-Next, a hybrid whose delta layers keep their projections together for each key head."""

from __future__ import annotations

from infini._graph_builder import GraphValue
from infini.generation.architectures import hybrid
from infini.generation.architectures.decoder_network import DecoderNetwork
from infini.generation.architectures.qwen3_moe import has_experts


def build(net: DecoderNetwork) -> GraphValue:
    net.config.accept("intermediate_size")
    return hybrid.build(net, project, feed_forward)


def project(net: DecoderNetwork, x: GraphValue, name: str) -> list[GraphValue]:
    sizes = hybrid.DeltaSizes(net.config)

    def parts(layer: str, *widths: int) -> list[GraphValue]:
        shares = [width // sizes.key_heads for width in widths]
        by_head = net.linear(x, f"{name}.{layer}", sum(widths)).reshape(
            [-1, sizes.key_heads, sum(shares)]
        )
        return [net.apply("flatten", part, axis=1) for part in net.split(by_head, *shares)]

    *mixed, z = parts("in_proj_qkvz", sizes.keys, sizes.keys, sizes.values, sizes.values)
    return [net.apply("concat", *mixed, axis=1), z, *parts("in_proj_ba", sizes.heads, sizes.heads)]


def feed_forward(net: DecoderNetwork, x: GraphValue, layer: int) -> GraphValue:
    name = f"model.layers.{layer}.mlp"
    if has_experts(net.config, layer):
        return hybrid.with_shared_expert(net, x, name, net.config["norm_topk_prob"])
    return net.gated_mlp(x, name, net.config["intermediate_size"])
