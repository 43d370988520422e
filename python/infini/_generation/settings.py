"""What a checkpoint's small files say about generating from it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infini._core import Error
from infini._generation.checkpoint import Checkpoint

_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "n_ctx", "max_seq_len")
# A tokenizer with no limit has a model_max_length of about 1e30.
_NO_LIMIT = 2**31


@dataclass(frozen=True)
class Settings:
    #: The most tokens of prompt and answer together, if any file says.
    context_length: int | None
    stop_ids: frozenset[int]
    #: Their texts, by names such as "bos_token".
    special_tokens: dict[str, str]
    chat_template: str | None


def read_settings(checkpoint: Checkpoint) -> Settings:
    """Every file is optional, but one that is damaged is an error."""
    config = _read_json(checkpoint, "config.json")
    if config.get("is_encoder_decoder"):
        raise Error(
            f'"{checkpoint.name}" is an encoder-decoder model; generating text needs a decoder '
            "alone, such as Llama, Qwen or GPT-2"
        )
    config = config | _section(config, "text_config")
    genai = _section(_read_json(checkpoint, "genai_config.json"), "model")
    tokenizer = _read_json(checkpoint, "tokenizer_config.json")

    lengths = [
        genai.get("context_length"),
        *map(config.get, _CONTEXT_KEYS),
        tokenizer.get("model_max_length"),
    ]
    stop_ids = [
        *_stop_ids(_read_json(checkpoint, "generation_config.json"), "generation_config.json"),
        *_stop_ids(config, "config.json"),
        *_stop_ids(genai, "genai_config.json"),
    ]
    older_tokens = _special_tokens(_read_json(checkpoint, "special_tokens_map.json"))
    return Settings(
        context_length=next((n for n in lengths if type(n) is int and 0 < n < _NO_LIMIT), None),
        stop_ids=frozenset(stop_ids),
        special_tokens=older_tokens | _special_tokens(tokenizer),
        chat_template=_chat_template(checkpoint, tokenizer),
    )


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise Error(f'cannot read "{path}": {error}') from None


def _read_json(checkpoint: Checkpoint, name: str) -> dict[str, Any]:
    path = checkpoint.find(name)
    if path is None:
        return {}
    text = read_text(path)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f'"{path}" is not valid JSON ({error}); download or export it again') from None
    if not isinstance(content, dict):
        raise Error(f'"{path}" must hold a JSON object, but holds {type(content).__name__}')
    return content


def _section(content: dict[str, Any], key: str) -> dict[str, Any]:
    section = content.get(key)
    return section if isinstance(section, dict) else {}


def _stop_ids(content: dict[str, Any], file: str) -> list[int]:
    value = content.get("eos_token_id")
    if value is None:
        return []
    ids = value if isinstance(value, list) else [value]
    if any(type(entry) is not int for entry in ids):
        raise Error(f"eos_token_id in {file} must be a token id or a list of them, not {value!r}")
    return ids


def _special_tokens(content: dict[str, Any]) -> dict[str, str]:
    tokens = {}
    for key, value in content.items():
        text = value.get("content") if isinstance(value, dict) else value
        if key.endswith("_token") and isinstance(text, str):
            tokens[key] = text
    return tokens


def _chat_template(checkpoint: Checkpoint, tokenizer: dict[str, Any]) -> str | None:
    if path := checkpoint.find("chat_template.jinja"):
        return read_text(path)
    template = tokenizer.get("chat_template")
    if isinstance(template, list):
        entries = [entry for entry in template if isinstance(entry, dict)]
        template = next((e.get("template") for e in entries if e.get("name") == "default"), None)
    if template is not None and not isinstance(template, str):
        raise Error(f"chat_template in tokenizer_config.json must be text, not {template!r}")
    return template
