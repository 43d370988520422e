"""GGUF, in one file or in several. Its metadata becomes a config as transformers spells it."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from infini._core import Error, ModelError, UnsupportedError
from infini.generation.extra import reason, require
from infini.generation.formats.weights import Stored, Weights

_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_MODEL_TYPES = {
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3moe": "qwen3_moe",
    "gemma3": "gemma3_text",
}
_CONFIG_KEYS = {
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "expert_count": "num_local_experts",
    "expert_feed_forward_length": "moe_intermediate_size",
    "expert_used_count": "num_experts_per_tok",
    "feed_forward_length": "intermediate_size",
    "final_logit_softcapping": "final_logit_softcapping",
}
_ROPE_KEYS = {
    "rope.freq_base": "rope_theta",
    "rope.scaling.type": "rope_type",
    "rope.scaling.factor": "factor",
    "rope.scaling.original_context_length": "original_max_position_embeddings",
    "rope.scaling.yarn_beta_fast": "beta_fast",
    "rope.scaling.yarn_beta_slow": "beta_slow",
}


@dataclass(frozen=True)
class GgufFiles:
    path: Path
    metadata: dict[str, Any]
    tensors: dict[str, Stored]

    @property
    def architecture(self) -> str:
        architecture = str(self.metadata.get("general.architecture"))
        if architecture not in _MODEL_TYPES:
            raise UnsupportedError(
                f'"{self.path}" has the architecture "{architecture}"; in GGUF, Infini runs '
                f"{', '.join(_MODEL_TYPES)}"
            )
        return architecture

    def weights(self) -> Weights:
        architecture, config = self.architecture, self.config()
        gguf = require("gguf")
        (known,) = (key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
        names = gguf.get_tensor_name_map(known, min(config["num_hidden_layers"], len(self.tensors)))
        return Weights(
            self.path,
            self.tensors,
            key_of=lambda name: names.get_name(name, (".weight", ".bias")) or name,
            rotates_neighbours=architecture == "llama",
            norms_include_one=True,
        )

    def config(self) -> dict[str, Any]:
        architecture = self.architecture
        prefix = f"{architecture}."
        own = {k.removeprefix(prefix): v for k, v in self.metadata.items() if k.startswith(prefix)}
        for key in ("block_count", "embedding_length", "attention.head_count", "context_length"):
            if type(own.get(key)) is not int or own[key] < 1:
                raise ModelError(f'"{self.path}" lacks a number for {prefix}{key}')
        if "token_embd.weight" not in self.tensors:
            raise ModelError(f'"{self.path}" lacks the tensor "token_embd.weight"')
        config = {name: own.pop(key) for key, name in _CONFIG_KEYS.items() if key in own}
        rope = {name: own.pop(key) for key, name in _ROPE_KEYS.items() if key in own}
        if rope.get("rope_type", "none") == "none":
            rope["rope_type"] = "default"
        config.setdefault("num_key_value_heads", config["num_attention_heads"])
        size = config.setdefault("head_dim", config["hidden_size"] // config["num_attention_heads"])
        config |= {
            "model_type": _MODEL_TYPES[architecture],
            "vocab_size": self.tensors["token_embd.weight"].shape[0],
            "tie_word_embeddings": "output.weight" not in self.tensors,
            "rope_parameters": {"rope_theta": 10000.0, **rope},
        }
        if architecture == "llama":
            config["attention_bias"] = "blk.0.attn_q.bias" in self.tensors
        if architecture == "qwen3moe":
            config["norm_topk_prob"] = True
        if architecture == "gemma3":
            _complete_gemma(config, own.pop("rope.freq_base_swa", 10000.0))
        # The architecture refuses what is left, unless it only repeats a size.
        repeats = {
            "attention.value_length": size,
            "rope.dimension_count": size,
            "vocab_size": config["vocab_size"],
        }
        return config | {prefix + k: v for k, v in own.items() if repeats.get(k) != v}


def _complete_gemma(config: dict[str, Any], local_base: float) -> None:
    local = {"rope_type": "default", "rope_theta": local_base}
    config["rope_parameters"] = {
        "full_attention": config["rope_parameters"],
        "sliding_attention": local,
    }
    if not config.get("sliding_window"):
        config["layer_types"] = ["full_attention"] * config["num_hidden_layers"]
    # GGUF does not hold this. Only the largest model, of 62 layers, differs from its head size.
    is_largest = config["num_hidden_layers"] == 62
    by_width = config["hidden_size"] // config["num_attention_heads"]
    config["query_pre_attn_scalar"] = by_width if is_largest else config["head_dim"]


def read_gguf(paths: Sequence[Path]) -> GgufFiles:
    """The first of the files has the metadata."""
    readers = [_open(path) for path in paths]
    try:
        metadata = readers[0].metadata()
    except UnicodeDecodeError as error:
        raise ModelError(f'the metadata of "{paths[0]}" is damaged ({reason(error)})') from None
    tensors = {stored.name: stored for reader in readers for stored in reader.stored}
    return GgufFiles(paths[0], metadata, tensors)


def _open(path: Path) -> Any:
    reader_type = _reader_type()
    try:
        reader = reader_type(path)
    except Error:
        raise
    except Exception as error:  # Damaged files raise many unrelated types.
        raise ModelError(
            f'"{path}" is not a valid GGUF file ({reason(error)}); download it again'
        ) from None
    return reader


@functools.cache
def _reader_type() -> Any:
    gguf = require("gguf")

    class Reader(gguf.GGUFReader):  # type: ignore[name-defined, misc]
        def __init__(self, path: Path) -> None:
            self.path = path
            self.stored: list[Stored] = []
            #: The arrays of the metadata, by where they start.
            self.lists: dict[int, list[Any]] = {}
            super().__init__(path)

        def _get_field_parts(self, start: int, kind: int) -> Any:
            """The package makes two arrays of each token, which takes seconds and 100 MB."""
            if self.byte_order != "I":
                raise UnsupportedError(
                    f'"{self.path}" is big-endian; convert it with gguf-convert-endian'
                )
            if kind != gguf.GGUFValueType.ARRAY:
                return super()._get_field_parts(start, kind)
            item_kind, count = struct.unpack_from("<IQ", self.data, start)
            end = start + 12
            if item_kind == gguf.GGUFValueType.STRING:
                items, end = _texts_at(memoryview(self.data), end, count)
            else:
                numbers = np.frombuffer(self.data, self.gguf_scalar_to_np[item_kind], count, end)
                items, end = numbers.tolist(), end + numbers.nbytes
            self.lists[start] = items
            return end - start, [], [], [gguf.GGUFValueType.ARRAY]

        def _build_tensors(self, start: int, fields: list[Any]) -> None:
            """In place of mapping them, which names no tensor if the file is cut short."""
            for field in fields:
                *_, sizes, code, offset = field.parts
                kind = gguf.GGMLQuantizationType(code[0])
                values, size = gguf.GGML_QUANT_SIZES[kind]
                shape = tuple(reversed(sizes.tolist()))
                encoding = _FLOATS.get(kind.name, f"gguf:{kind.name.lower()}")
                place = int(start) + int(offset[0]), math.prod(shape) // values * size
                self.stored.append(Stored(field.name, self.path, *place, shape, encoding))
                self.stored[-1].require_whole()

        def metadata(self) -> dict[str, Any]:
            def value(field: Any) -> Any:
                start = field.offset + sum(part.nbytes for part in field.parts)
                is_list = field.types == [gguf.GGUFValueType.ARRAY]
                return self.lists[start] if is_list else field.contents()

            return {key: value(field) for key, field in self.fields.items()}

    return Reader


def _texts_at(data: memoryview, offset: int, count: int) -> tuple[list[str], int]:
    """Also returns where they end."""
    texts = []
    for _ in range(count):
        (size,) = struct.unpack_from("<Q", data, offset)
        texts.append(str(data[offset + 8 : offset + 8 + size], "utf-8"))
        offset += 8 + size
    return texts, offset
