"""What a caller asks of a language model, and the answer that starts from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from infini._core import InputError
from infini.generation.answer import Answer, Limits
from infini.generation.constraints import Constraints
from infini.generation.decoder import check_token_ids
from infini.generation.grammar import Grammar
from infini.generation.sampling import Sampler, Sampling, check_whole_number
from infini.generation.tokenizer import Prompt, Tokenizer, check_prompt
from infini.generation.tools import Tools


@dataclass(frozen=True)
class TokenIds:
    """A prompt that has been encoded."""

    ids: Sequence[int]


@dataclass(frozen=True)
class Request:
    """It checks what can be checked without a model."""

    prompt: Prompt | TokenIds
    chat: bool | None
    sampling: Sampling
    limits: Limits
    schema: Mapping[str, Any] | None = None
    tools: Tools | None = None
    logprobs: int | None = None
    thinking: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.prompt, TokenIds):
            check_prompt(self.prompt, self.chat)
        check_whole_number("logprobs", self.logprobs, 0)
        if not isinstance(self.thinking, bool | None):
            raise InputError(f"thinking must be True, False or None, but is {self.thinking!r}")
        if not isinstance(self.schema, Mapping | None):
            raise InputError(f"schema must be a JSON schema as a dict, but is {self.schema!r}")
        if self.tools is not None and self.chat is False:
            raise InputError("tools need the chat template")

    def answer(self, tokenizer: Tokenizer, config: Mapping[str, Any]) -> Answer:
        """`config` is the checkpoint's generation config, which a temperature of 0 sets aside."""
        if isinstance(self.prompt, TokenIds):
            ids = [*self.prompt.ids]
            tokenizer.check_length(len(ids))
            check_token_ids(ids, tokenizer.size)
        elif self.tools is None:
            ids = tokenizer.encode_prompt(self.prompt, self.chat, None, self.thinking)
        else:
            ids = tokenizer.encode_prompt(self.prompt, True, self.tools.definitions, self.thinking)
        if self.sampling.logit_bias:
            check_token_ids([*self.sampling.logit_bias], tokenizer.size)
        constraints = Constraints.read({} if self.sampling.temperature == 0 else config, len(ids))
        tools = self.tools if self.tools is not None and self.tools.callable else None
        is_free = self.schema is None and tools is None
        return Answer(
            tokenizer,
            ids,
            Sampler(self.sampling.with_defaults(config)),
            constraints,
            self.limits,
            grammar=None if is_free else Grammar(tokenizer, self.schema, tools),
            finds_tool_calls=tools is not None,
            top_logprobs=self.logprobs,
        )
