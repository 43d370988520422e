"""A model's config, which notes the keys that its architecture reads and refuses the rest."""

from __future__ import annotations

import copy
import re
from collections.abc import Collection
from typing import Any

from infini._core import ModelError, UnsupportedError
from infini.generation.extra import reason, require_transformers

# These concern training, tokens, other tools or transformers' own speed and outputs.
_HARMLESS = re.compile(
    r"""_.* | .*_token_ids? | .*dropout.* | .*version | output_.* | (unsloth|mtp)_.* | .*\.js_config
    | architectures | model_type | (torch_)?dtype | initializer_range | use_cache | return_dict
    | pretraining_tp | is_llama_config | id2label | label2id | problem_type | gradient_checkpointing
    | chunk_size_feed_forward | router_aux_loss_coef | cache_implementation | attn_implementation
    | max_position_embeddings | task_specific_params | mamba_ssm_dtype""",
    re.VERBOSE,
)
_REQUIRED: Any = object()


class Config:
    """`config["key"]` is a value that must be there, and `config.get("key")` one that may be."""

    def __init__(self, values: dict[str, Any], defaults: dict[str, Any], source: str) -> None:
        self._values, self._defaults, self._source = values, defaults, source
        self._read: set[str] = set()
        self._sections: list[Config] = []

    @staticmethod
    def complete(stored: dict[str, Any], source: str) -> Config:
        """As transformers reads it, which adds defaults and renames keys of older releases."""
        if method := stored.get("quantization_config"):
            raise UnsupportedError(
                f"{source} sets quantization_config to {method}, which Infini cannot read; use a "
                'GGUF file, or the float weights with weights="int8" or "int4"'
            )
        transformers, values = require_transformers(), copy.deepcopy(stored)
        model_type = values.pop("model_type", None)
        if not isinstance(model_type, str) or model_type not in transformers.CONFIG_MAPPING:
            return Config(stored, {}, source)
        try:
            whole = transformers.AutoConfig.for_model(model_type, **values)
        except Exception as error:  # Values of the wrong type raise many unrelated types.
            raise ModelError(f"{source} is not valid: {reason(error)}") from None
        text = whole.get_text_config()
        of_text = text.to_dict()
        if getattr(whole, "tie_word_embeddings", False):
            of_text["tie_word_embeddings"] = True
        return Config(of_text, type(text)().to_dict(), source)

    def __getitem__(self, key: str) -> Any:
        return self.get(key, _REQUIRED)

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        value = self._values.get(key)
        if value is None and default is _REQUIRED:
            raise ModelError(f"{self._source} lacks {key}")
        return default if value is None else value

    def choice(self, key: str, choices: Collection[Any], default: Any = _REQUIRED) -> Any:
        if (value := self.get(key, default)) not in choices:
            raise UnsupportedError(
                f"{self._source} sets {key} to {value!r}, but Infini knows only "
                f"{', '.join(map(repr, choices))}"
            )
        return value

    def layer_types(self, *known: str) -> list[str]:
        """The kind of each layer, which must be one of these."""
        kinds: list[str] = self["layer_types"]
        if len(kinds) != self["num_hidden_layers"] or not {*kinds} <= {*known}:
            raise UnsupportedError(
                f"layer_types in {self._source} must give each layer one of {', '.join(known)}"
            )
        return kinds

    def section(self, key: str) -> Config:
        """For a value that is a dict, whose keys are then checked too."""
        self._sections.append(Config(self[key], {}, f"{key} in {self._source}"))
        return self._sections[-1]

    def accept(self, *keys: str) -> None:
        """For keys that only lead transformers to a value that has been read."""
        self._read.update(keys)

    def refuse_unread(self) -> None:
        """A key may change results, unless it has transformers' default, or has none and is off."""
        for key, value in self._values.items():
            is_inert = (
                value == self._defaults[key]
                if key in self._defaults
                else value is None or value is False or value == []
            )
            if not (key in self._read or is_inert or _HARMLESS.fullmatch(key)):
                raise UnsupportedError(
                    f"{self._source} sets {key} to {value!r}, which Infini does not understand; if "
                    "it does not change the model's results, remove it"
                )
        for section in self._sections:
            section.refuse_unread()
