"""Makes a tokenizer of the vocabulary in a GGUF file.

transformers' own conversion needs PyTorch.
"""

from __future__ import annotations

from typing import Any

from infini._core import Error, ModelError, UnsupportedError
from infini.generation.extra import reason, require, require_transformers
from infini.generation.formats.gguf_files import GgufFiles

_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"


def _words(digits: str) -> str:
    """How Llama 3 and Qwen cut text, which differ only in their runs of digits."""
    return (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )


#: By the name of the pre-tokenizer: a pattern that cuts the text, and whether GPT-2's follows.
_SPLITS = {
    "gpt-2": (None, True),
    "smollm": (r"\p{N}", True),
    "llama-bpe": (_words(r"\p{N}{1,3}"), False),
    "qwen2": (_words(r"\p{N}"), False),
    "deepseek-r1-qwen": (_words(r"\p{N}"), False),
}


def has_known_tokenizer(files: GgufFiles) -> bool:
    kind, cut = (files.metadata.get(f"tokenizer.ggml.{key}") for key in ("model", "pre"))
    return kind == "llama" or (kind == "gpt2" and cut in _SPLITS)


def tokenizer_in(files: GgufFiles) -> Any:
    """Returns a tokenizer of transformers."""
    prefix = "tokenizer.ggml."
    fields = {key.removeprefix(prefix): value for key, value in files.metadata.items()}
    kind, cut = fields.get("model"), fields.get("pre")
    if not has_known_tokenizer(files):
        raise UnsupportedError(
            f'"{files.path}" has a tokenizer of the kind "{kind}" with the pre-tokenizer "{cut}", '
            "which Infini does not know; put the model's tokenizer.json and tokenizer_config.json "
            "beside it"
        )
    try:
        return _complete(
            _sentence_piece(fields) if kind == "llama" else _byte_level(fields), fields
        )
    except Error:
        raise
    except Exception as error:  # The library raises this very type.
        raise ModelError(f'the tokenizer in "{files.path}" is damaged ({reason(error)})') from None


def _vocabulary(fields: dict[str, Any]) -> dict[str, int]:
    return {token: index for index, token in enumerate(fields["tokens"])}


def _byte_level(fields: dict[str, Any]) -> Any:
    library = require("tokenizers")
    merges = [tuple(merge.split(" ")) for merge in fields["merges"]]
    model = library.models.BPE(
        _vocabulary(fields), merges, ignore_merges=fields["pre"] == "llama-bpe"
    )
    tokenizer = library.Tokenizer(model)
    pattern, cuts_as_gpt2 = _SPLITS[fields["pre"]]
    steps = [library.pre_tokenizers.Split(library.Regex(pattern), "isolated")] if pattern else []
    steps.append(library.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=cuts_as_gpt2))
    tokenizer.pre_tokenizer = library.pre_tokenizers.Sequence(steps)
    tokenizer.decoder = library.decoders.ByteLevel()
    if "qwen" in fields["pre"]:
        tokenizer.normalizer = library.normalizers.NFC()
    return tokenizer


def _sentence_piece(fields: dict[str, Any]) -> Any:
    """Of all neighbours that make a token, those of the highest score are joined first."""
    library, ids, scores = require("tokenizers"), _vocabulary(fields), fields["scores"]
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(ids, key=lambda token: -scores[ids[token]])
        for cut in range(1, len(token))
        if token[:cut] in ids and token[cut:] in ids
    ]
    tokenizer = library.Tokenizer(library.models.BPE(ids, merges, byte_fallback=True))
    adds_space = fields.get("add_space_prefix", True)
    # As in llama.cpp, the text after a control token gets that space too.
    normalizers = library.normalizers
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend(_SPACE)] * adds_space + [normalizers.Replace(" ", _SPACE)]
    )
    decoders = library.decoders
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * adds_space)
    return tokenizer


def _complete(tokenizer: Any, fields: dict[str, Any]) -> Any:
    library, tokens = require("tokenizers"), fields["tokens"]
    tokenizer.add_tokens(
        [
            library.AddedToken(token, special=kind != _USER_DEFINED, normalized=False)
            for token, kind in zip(tokens, fields["token_type"], strict=True)
            if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
        ]
    )
    named = {
        f"{role}_token": tokens[fields[f"{role}_token_id"]]
        for role in ("bos", "eos")
        if f"{role}_token_id" in fields
    }
    is_llama = fields["model"] == "llama" or fields["pre"] == "llama-bpe"
    if fields.get("add_bos_token", is_llama) and "bos_token" in named:
        start = {"id": "start", "ids": [fields["bos_token_id"]], "tokens": [named["bos_token"]]}
        tokenizer.post_processor = library.processors.TemplateProcessing(
            "start $A", special_tokens=[start]
        )
    return require_transformers().PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, chat_template=fields.get("tokenizer.chat_template"), **named
    )


def stop_ids_in(files: GgufFiles) -> set[int]:
    """A file holds one id for the end of text, and seldom that for the end of a turn."""
    ends = {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|endoftext|>", "<end_of_turn>"}
    tokens = files.metadata.get("tokenizer.ggml.tokens", [])
    named = (
        files.metadata.get(f"tokenizer.ggml.{role}_token_id") for role in ("eos", "eot", "eom")
    )
    return {index for index, token in enumerate(tokens) if token in ends} | {
        token for token in named if type(token) is int
    }
