"""What a generation config asks for besides sampling: a least length, and forced tokens."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini._core import ModelError

_APPLIED = frozenset(
    """do_sample temperature top_k top_p min_p repetition_penalty eos_token_id min_length
    min_new_tokens forced_bos_token_id forced_eos_token_id""".split()  # noqa: SIM905
)
# They cannot change the choice of a token: they concern transformers' own speed and outputs, serve
# only a method that another setting turns on, or give way to the call's max_tokens.
_HARMLESS = frozenset(
    """_from_model_config transformers_version bos_token_id pad_token_id decoder_start_token_id
    max_length max_new_tokens use_cache cache_implementation cache_config max_cache_len
    compile_config disable_compile continuous_batching_config prefill_chunk_size low_memory
    output_attentions output_hidden_states output_scores output_logits return_dict_in_generate
    return_legacy_cache renormalize_logits early_stopping length_penalty num_beam_groups
    diversity_penalty is_assistant num_assistant_tokens num_assistant_tokens_schedule
    assistant_confidence_threshold assistant_early_exit assistant_lookbehind target_lookbehind
    prompt_lookup_num_tokens max_matching_ngram_size""".split()  # noqa: SIM905
)
# These are off at 1. Any other setting is off when it is 0, false or empty.
_OFF_AT_ONE = (
    "num_beams",
    "num_return_sequences",
    "typical_p",
    "guidance_scale",
    "encoder_repetition_penalty",
)


def _warn_of_the_unapplied(config: Mapping[str, Any]) -> None:
    def is_on(name: str) -> bool:
        return config[name] not in (None, 1) if name in _OFF_AT_ONE else bool(config[name])

    if names := sorted(filter(is_on, config.keys() - _APPLIED - _HARMLESS)):
        message = f"the checkpoint's generation config sets {', '.join(names)}"
        warnings.warn(f"{message}, which Infini does not apply", stacklevel=6)


def _whole_numbers(config: Mapping[str, Any], name: str, is_list: bool = False) -> tuple[int, ...]:
    """Empty if it is not set. With `is_list`, it may be one number or several."""
    value = config.get(name)
    if value is None:
        return ()
    numbers = tuple(value) if is_list and isinstance(value, list) else (value,)
    if any(type(number) is not int or number < 0 for number in numbers):
        raise ModelError(
            f"in the checkpoint's generation config, {name} must be a whole number, 0 or more, "
            f"but is {value!r}"
        )
    return numbers


@dataclass(frozen=True)
class Constraints:
    """Rules tokens out by their place in the sequence. Lengths include the prompt."""

    #: No stop token may follow a shorter sequence.
    min_length: int = 0
    #: What must follow a prompt of one token.
    first_tokens: tuple[int, ...] = ()
    #: The last token that the limits allow must be one of these.
    last_tokens: tuple[int, ...] = ()

    @staticmethod
    def read(config: Mapping[str, Any], prompt_length: int) -> Constraints:
        """Warns of each setting that neither this nor the sampler applies."""
        _warn_of_the_unapplied(config)
        (min_length,) = _whole_numbers(config, "min_length") or (0,)
        if new_tokens := _whole_numbers(config, "min_new_tokens"):
            min_length = prompt_length + new_tokens[0]
        return Constraints(
            min_length,
            _whole_numbers(config, "forced_bos_token_id"),
            _whole_numbers(config, "forced_eos_token_id", is_list=True),
        )

    def bind(self, length: int, is_last: bool) -> bool:
        """Whether `apply` would change the logits."""
        is_forced = (is_last and self.last_tokens) or (length == 1 and self.first_tokens)
        return bool(is_forced) or length < self.min_length

    def apply(
        self, logits: NDArray[np.float32], length: int, is_last: bool, stop_ids: Collection[int]
    ) -> NDArray[np.float32]:
        """Returns the logits of the token that follows `length` others."""
        if is_last and self.last_tokens:
            return _forcing(logits, self.last_tokens)
        if length == 1 and self.first_tokens:
            return _forcing(logits, self.first_tokens)
        if length < self.min_length:
            logits = logits.copy()
            logits[[token for token in stop_ids if 0 <= token < len(logits)]] = -np.inf
        return logits


def _forcing(logits: NDArray[np.float32], tokens: tuple[int, ...]) -> NDArray[np.float32]:
    if max(tokens) >= len(logits):
        raise ModelError(
            f"the checkpoint's generation config forces the token {max(tokens)}, "
            f"but the model has only {len(logits)}"
        )
    forced = np.full_like(logits, -np.inf)
    forced[list(tokens)] = 0
    return forced
