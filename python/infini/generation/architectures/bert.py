"""BERT and RoBERTa, as encoders of one text."""

from __future__ import annotations

from infini._graph_builder import GraphValue
from infini.generation.architectures.network import Network

MODEL_TYPES = ("bert", "roberta", "xlm-roberta")


def first_position(net: Network) -> int:
    """RoBERTa counts from after the padding token's id."""
    return 0 if net.config["model_type"] == "bert" else int(net.config["pad_token_id"]) + 1


def build(net: Network, tokens: GraphValue) -> GraphValue:
    """From the ids [1, tokens] to the last hidden state."""
    config = net.config
    width, heads = config["hidden_size"], config["num_attention_heads"]
    config.choice("position_embedding_type", ["absolute"], "absolute")

    def norm(x: GraphValue, name: str) -> GraphValue:
        weight, bias = (net.array(f"{name}.LayerNorm.{part}", width) for part in ("weight", "bias"))
        return net.apply("layer_norm", x, weight, bias, eps=float(config["layer_norm_eps"]))

    def by_head(x: GraphValue, name: str) -> GraphValue:
        projected = net.linear(x, name, width, has_bias=True)
        return projected.reshape([1, -1, heads, width // heads]).transpose([0, 2, 1, 3])

    positions = net.apply("range", 0, tokens.size(1), 1) + first_position(net)
    x = net.embed(tokens, "embeddings.word_embeddings", config["vocab_size"], width)
    x += net.array("embeddings.token_type_embeddings.weight", config["type_vocab_size"], width)[0]
    x += net.embed(
        positions, "embeddings.position_embeddings", config["max_position_embeddings"], width
    )
    x = norm(x, "embeddings")
    for index in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{index}"
        parts = (by_head(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        mixed = net.apply("attention", *parts).transpose([0, 2, 1, 3]).reshape([1, -1, width])
        x += net.linear(mixed, f"{layer}.attention.output.dense", width, has_bias=True)
        x = norm(x, f"{layer}.attention.output")
        hidden = net.linear(
            x, f"{layer}.intermediate.dense", config["intermediate_size"], has_bias=True
        )
        x += net.linear(net.activate(hidden), f"{layer}.output.dense", width, has_bias=True)
        x = norm(x, f"{layer}.output")
    return x
