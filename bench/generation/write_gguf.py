"""Writes a Llama checkpoint with SmolLM's tokenizer as a GGUF file in float32.

It is a program of its own, since the gguf package is not in the virtual environment.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import torch
from safetensors.torch import load_file


def add_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    """Timing needs none, but with it the file can be checked by generating text."""
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def in_rotary_pairs(weight: torch.Tensor, head_size: int) -> torch.Tensor:
    """transformers rotates the halves of a head against each other, and llama.cpp neighbours."""
    first, second = torch.unflatten(weight, 0, (-1, head_size)).chunk(2, dim=1)
    return torch.stack([first, second], dim=2).flatten(0, 2)


def add_weights(writer: gguf.GGUFWriter, config: dict[str, Any], path: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in load_file(path).items():
        is_rotated = name.endswith(("q_proj.weight", "k_proj.weight"))
        weight = in_rotary_pairs(stored, head_size) if is_rotated else stored
        writer.add_tensor(names.get_name(name, [".weight"]), weight.float().numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("config", "tokenizer", "safetensors", "output"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    config = json.loads(arguments.config.read_bytes())

    writer = gguf.GGUFWriter(arguments.output, "llama")
    add_sizes(writer, config)
    add_tokenizer(writer, config, json.loads(arguments.tokenizer.read_bytes()))
    add_weights(writer, config, arguments.safetensors)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
