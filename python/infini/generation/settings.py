"""Has transformers read a checkpoint's tokenizer, chat template and generation config."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infini._core import ModelError, UnsupportedError
from infini.generation.checkpoint import Checkpoint
from infini.generation.extra import reason, require_transformers
from infini.generation.formats.gguf_tokenizer import has_known_tokenizer, stop_ids_in, tokenizer_in

_CONFIGS = (
    "config.json",
    "generation_config.json",
    "genai_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
# They lead transformers to a checkpoint's own code, or to other files than tokenizer.json.
_REDIRECTIONS = ("auto_map", "fast_tokenizer_files")

_GENAI_SEARCH = ("repetition_penalty", "min_length", "no_repeat_ngram_size", "num_beams")
_GENAI_SAMPLING = ("do_sample", "temperature", "top_k", "top_p")
_GGUF_SAMPLING = {
    "temp": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "penalty_repeat": "repetition_penalty",
}
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "n_ctx", "max_seq_len")
# A tokenizer with no limit has a model_max_length of about 1e30.
_NO_LIMIT = 2**31


@dataclass(frozen=True)
class Settings:
    #: A tokenizer of transformers, with the chat template.
    tokenizer: Any
    #: The most tokens of prompt and answer together, if any file says.
    context_length: int | None
    stop_ids: frozenset[int]
    #: The values that the generation config sets, by their names in transformers.
    generation: dict[str, Any]
    #: As in config.json.
    config: dict[str, Any]


def read_settings(checkpoint: Checkpoint) -> Settings:
    """Only the tokenizer is required, but any file that is damaged is an error."""
    return _read_gguf(checkpoint) if checkpoint.format == "gguf" else _read_files(checkpoint)


def _read_gguf(checkpoint: Checkpoint) -> Settings:
    """Files beside it may be another model's, so they count only if it cannot do without them."""
    files = checkpoint.gguf
    config = files.config()
    if has_known_tokenizer(files) or not checkpoint.find("tokenizer.json"):
        tokenizer = tokenizer_in(files)
    else:
        tokenizer = _read_files(checkpoint).tokenizer
        tokenizer.chat_template = files.metadata.get("tokenizer.chat_template")
        own = files.metadata.get("tokenizer.ggml.tokens", [])
        plain = tokenizer.backend_tokenizer.get_vocab(with_added_tokens=False)
        if any(own[index : index + 1] != [token] for token, index in plain.items()):
            raise ModelError(f'tokenizer.json beside "{files.path}" has another vocabulary')
    sampling = {
        name: files.metadata.get(f"general.sampling.{key}") for key, name in _GGUF_SAMPLING.items()
    }
    generation = {name: value for name, value in sampling.items() if value is not None}
    if generation.get("temperature"):
        generation["do_sample"] = True
    stop_ids = frozenset(stop_ids_in(files))
    return Settings(tokenizer, config["max_position_embeddings"], stop_ids, generation, config)


def _read_files(checkpoint: Checkpoint) -> Settings:
    transformers = require_transformers()
    with tempfile.TemporaryDirectory() as folder:
        configs = _gather(checkpoint, Path(folder))
        config = configs.get("config.json", {})
        if config.get("is_encoder_decoder"):
            raise UnsupportedError(
                f'"{checkpoint.name}" is an encoder-decoder model; generating text needs a decoder '
                "alone, such as Llama, Qwen or GPT-2"
            )
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, local_files_only=True, trust_remote_code=False
            )
        except Exception as error:  # Damaged files raise many unrelated types.
            cause = reason(error).replace(folder, checkpoint.name)
            raise ModelError(
                f'tokenizer.json of "{checkpoint.name}" is not a valid tokenizer, or does not fit '
                f"its configs: {cause}"
            ) from None

    generations = _generation_configs(checkpoint, configs)
    stop_ids = {token for file, values in generations.items() for token in _stop_ids(values, file)}
    text_config = config | _section(config, "text_config")
    lengths = [
        _section(configs.get("genai_config.json", {}), "model").get("context_length"),
        *map(text_config.get, _CONTEXT_KEYS),
        tokenizer.model_max_length,
    ]
    return Settings(
        tokenizer,
        context_length=next((n for n in lengths if type(n) is int and 0 < n < _NO_LIMIT), None),
        stop_ids=frozenset((stop_ids | {tokenizer.eos_token_id}) - {None}),
        generation=next(iter(generations.values()), {}),
        config=config,
    )


def _gather(checkpoint: Checkpoint, folder: Path) -> dict[str, dict[str, Any]]:
    """Copies the files into `folder`, and returns the configs among them.

    transformers reads one folder, fails on a byte order mark, takes a broken link for an absent
    file, and seldom names the file that it cannot parse. No code is copied, so none can run.
    """
    if not checkpoint.find("tokenizer.json"):
        raise ModelError(
            f'"{checkpoint.name}" has no tokenizer.json; pass the folder that holds it, with '
            "file= or --file for a model below that, or write it with transformers: "
            "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)"
        )
    configs = {}
    for name in (*_CONFIGS, "tokenizer.json", "chat_template.jinja"):
        if path := checkpoint.find(name):
            text = _read_text(path)
            if name in _CONFIGS:
                configs[name] = _parse_config(text, path)
                text = json.dumps(configs[name])
            (folder / name).write_text(text, encoding="utf-8")
    return configs


def read_json(checkpoint: Checkpoint, name: str) -> Any:
    """None if the checkpoint lacks the file."""
    path = checkpoint.find(name)
    return None if path is None else _parse_json(_read_text(path), path)


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ModelError(f'cannot read "{path}": {error}') from None


def _parse_json(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(
            f'"{path}" is not valid JSON ({error}); download or export it again'
        ) from None


def _parse_config(text: str, path: Path) -> dict[str, Any]:
    content = _parse_json(text, path)
    if not isinstance(content, dict):
        raise ModelError(f'"{path}" must hold a JSON object, but holds {type(content).__name__}')
    return {key: value for key, value in content.items() if key not in _REDIRECTIONS}


def _generation_configs(
    checkpoint: Checkpoint, configs: dict[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """The values that each file sets, by its name. The first file is the one that counts."""
    library = require_transformers().GenerationConfig

    def from_genai(content: dict[str, Any]) -> Any:
        """onnxruntime-genai's builder moves the generation config into its own file."""
        stop_ids = _section(content, "model").get("eos_token_id")
        search = _section(content, "search")
        # For greedy search it writes a top_k of 1, which must not cut a caller's sampling.
        names = _GENAI_SEARCH + (_GENAI_SAMPLING if search.get("do_sample") else ())
        return library(**{name: search.get(name) for name in names}, eos_token_id=stop_ids)

    readers = {
        "generation_config.json": library.from_dict,
        "genai_config.json": from_genai,
        "config.json": library.from_model_config,
    }
    values = {}
    for file in filter(configs.__contains__, readers):
        try:
            values[file] = readers[file](dict(configs[file])).to_diff_dict()
        except Exception as error:  # Values of the wrong type raise many unrelated types.
            raise ModelError(
                f'{file} of "{checkpoint.name}" is not valid: {reason(error)}'
            ) from None
    return values


def _section(content: dict[str, Any], key: str) -> dict[str, Any]:
    section = content.get(key)
    return section if isinstance(section, dict) else {}


def _stop_ids(values: dict[str, Any], file: str) -> list[int]:
    value = values.get("eos_token_id")
    if value is None:
        return []
    ids = value if isinstance(value, list) else [value]
    if any(type(entry) is not int for entry in ids):
        raise ModelError(
            f"eos_token_id in {file} must be a token id or a list of them, not {value!r}"
        )
    return ids
