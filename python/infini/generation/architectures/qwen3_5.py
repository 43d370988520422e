"""Qwen 3.5, for text: a hybrid that is dense, or else a mixture of experts."""

from __future__ import annotations

from infini._graph_builder import GraphValue
from infini.generation.architectures import hybrid
from infini.generation.architectures.decoder_network import DecoderNetwork


def build(net: DecoderNetwork) -> GraphValue:
    return hybrid.build(net, project, feed_forward)


def project(net: DecoderNetwork, x: GraphValue, name: str) -> list[GraphValue]:
    sizes = hybrid.DeltaSizes(net.config)
    widths = {
        "qkv": 2 * sizes.keys + sizes.values,
        "z": sizes.values,
        "b": sizes.heads,
        "a": sizes.heads,
    }
    return [net.linear(x, f"{name}.in_proj_{part}", width) for part, width in widths.items()]


def feed_forward(net: DecoderNetwork, x: GraphValue, layer: int) -> GraphValue:
    name = f"model.layers.{layer}.mlp"
    if net.config.get("num_experts"):
        return hybrid.with_shared_expert(net, x, name, renormalizes=True)
    return net.gated_mlp(x, name, net.config["intermediate_size"])
