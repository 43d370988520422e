"""The bodies of OpenAI's requests. As there, a field that is not known is refused."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from infini._core import InputError
from infini.generation.answer import Limits
from infini.generation.request import Request, TokenIds
from infini.generation.sampling import Sampling
from infini.generation.tools import Tools

#: The most answers to one request.
MOST_CHOICES = 128

_Stop = Annotated[str, Field(max_length=1000)]
_Texts = str | list[str] | list[int] | list[list[int]]


def _listed(texts: _Texts) -> list[Any]:
    """Each entry is one text, or its token ids."""
    if len(texts) == 0:
        raise InputError("the input is empty")
    return [texts] if isinstance(texts, str) or isinstance(texts[0], int) else [*texts]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class Body(_Part):
    model_config = ConfigDict(extra="forbid")

    #: It may be left out, since there is only one.
    model: str | None = None
    user: str | None = None


class EmbeddingBody(Body):
    input: _Texts
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = None

    def texts(self) -> list[Any]:
        texts = _listed(self.input)
        if len(texts) > 2048:
            raise InputError(f"there are {len(texts)} inputs, but the most is 2048")
        return texts


class _StreamOptions(_Part):
    include_usage: bool | None = None


class GenerationBody(Body):
    n: Annotated[int, Field(ge=1, le=MOST_CHOICES)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    stop: _Stop | Annotated[list[_Stop], Field(max_length=16)] | None = None
    temperature: float | None = None
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: dict[Annotated[str, Field(pattern=r"^[0-9]{1,9}$")], float] | None = None
    seed: int | None = None
    # These three are vLLM's and llama-server's.
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None

    def requests(self) -> list[Request]:
        """One for each choice."""
        raise NotImplementedError

    def samplings(self) -> list[Sampling]:
        """One for each of a prompt's choices. OpenAI takes a top_p of 0, and any seed."""
        return [
            Sampling(
                temperature=0 if self.top_p == 0 else self.temperature,
                top_k=0 if self.top_k == -1 else self.top_k,
                top_p=self.top_p or None,
                min_p=self.min_p,
                repetition_penalty=self.repetition_penalty,
                presence_penalty=self.presence_penalty,
                frequency_penalty=self.frequency_penalty,
                logit_bias={int(token): bias for token, bias in (self.logit_bias or {}).items()},
                seed=None if self.seed is None else self.seed % 2**64 + (index << 64),
            )
            for index in range(self.n or 1)
        ]


class CompletionBody(GenerationBody):
    prompt: _Texts
    max_tokens: int | None = 16
    logprobs: Annotated[int, Field(ge=0, le=20)] | None = None
    echo: Literal[False] | None = None
    best_of: Literal[1] | None = None
    suffix: None = None

    def requests(self) -> list[Request]:
        prompts, limits = _listed(self.prompt), Limits(self.max_tokens, self.stop)
        if len(prompts) * (self.n or 1) > MOST_CHOICES:
            raise InputError(f"a request may have at most {MOST_CHOICES} choices in all")
        return [
            Request(
                prompt if isinstance(prompt, str) else TokenIds(prompt),
                False,
                sampling,
                limits,
                logprobs=self.logprobs,
            )
            for prompt in prompts
            for sampling in self.samplings()
        ]


class _Message(_Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None
    name: str | None = None

    def for_template(self) -> dict[str, Any]:
        message = self.model_dump(exclude_none=True)
        if self.role == "developer":
            message["role"] = "system"
        if isinstance(self.content, list):
            if not all(isinstance(part.get("text"), str) for part in self.content):
                raise InputError("the parts of a message's content must all be text")
            message["content"] = "\n".join(part["text"] for part in self.content)
        return message


class _NamedSchema(_Part):
    schema_: dict[str, Any] = Field(alias="schema")


class _ResponseFormat(_Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _NamedSchema | None = None

    def to_schema(self) -> dict[str, Any] | None:
        if self.type != "json_schema":
            return None if self.type == "text" else {"type": "object"}
        if self.json_schema is None:
            raise InputError("response_format lacks json_schema")
        return self.json_schema.schema_


class _TemplateOptions(_Part):
    model_config = ConfigDict(extra="forbid")

    enable_thinking: bool | None = None


class ChatBody(GenerationBody):
    messages: list[_Message]
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    logprobs: bool | None = None
    top_logprobs: Annotated[int, Field(ge=0, le=20)] | None = None
    response_format: _ResponseFormat | None = None
    tools: Annotated[list[dict[str, Any]], Field(max_length=128)] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    chat_template_kwargs: _TemplateOptions | None = None  # As in vLLM and llama-server.
    reasoning_effort: None = None
    # These do not change the answer.
    metadata: Any = None
    store: Any = None
    service_tier: Any = None
    prompt_cache_key: Any = None
    safety_identifier: Any = None

    def requests(self) -> list[Request]:
        if self.top_logprobs is not None and not self.logprobs:
            raise InputError("top_logprobs needs logprobs")
        if not self.tools and self.tool_choice not in (None, "auto", "none"):
            raise InputError("tool_choice needs tools")
        is_parallel = self.parallel_tool_calls is not False
        tools = Tools(self.tools, self.tool_choice, is_parallel) if self.tools else None
        most = self.max_tokens if self.max_completion_tokens is None else self.max_completion_tokens
        messages = [message.for_template() for message in self.messages]
        schema = None if self.response_format is None else self.response_format.to_schema()
        logprobs = self.top_logprobs or 0 if self.logprobs else None
        thinking = (self.chat_template_kwargs or _TemplateOptions()).enable_thinking
        return [
            Request(
                messages, True, sampling, Limits(most, self.stop), schema, tools, logprobs, thinking
            )
            for sampling in self.samplings()
        ]
