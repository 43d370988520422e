"""`infini.generate` and `infini.load_text_model`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from infini._core import InputError
from infini._model import Model
from infini.distributed import Group, _sharing_failure
from infini.generation.answer import Answer, Limits
from infini.generation.architectures import Architecture
from infini.generation.backend import DEFAULT_MAX_SEQUENCES, LoadOptions, load_backend
from infini.generation.checkpoint import Checkpoint, find_checkpoint
from infini.generation.decoder import check_token_ids
from infini.generation.request import Request
from infini.generation.sampling import Sampling
from infini.generation.settings import Settings, read_settings
from infini.generation.stream import Generation
from infini.generation.tokenizer import Prompt, Tokenizer
from infini.generation.tools import Tools

DEFAULT_MAX_TOKENS = 256


class TextModel:
    """A language model and its tokenizer, from `infini.load_text_model`.

    Any number of answers may be generated from it at once, on any threads.
    """

    def __init__(
        self, checkpoint: Checkpoint, settings: Settings, tokenizer: Tokenizer, options: LoadOptions
    ) -> None:
        self._backend = load_backend(checkpoint, settings, options)
        self._tokenizer = tokenizer
        self._defaults = settings.generation
        if self._backend.context_length:
            tokenizer.fit_to_cache(self._backend.context_length)

    @property
    def model(self) -> Model:
        """The decoder. It gives logits for its last position only."""
        return self._backend.model

    @property
    def context_length(self) -> int | None:
        """The most tokens of prompt and answer together. None if the checkpoint does not say."""
        return self._tokenizer.context_length

    def follow(self) -> None:
        """On a rank after 0, does its part of rank 0's answers, until that process exits."""
        self._backend.states.follow()

    def _answer(self, request: Request) -> Answer:
        return self._checked(request.answer(self._tokenizer, self._defaults))

    def _checked(self, answer: Answer) -> Answer:
        self._tokenizer.check_length(len(answer.prompt))
        check_token_ids(answer.prompt, self._backend.vocabulary)
        return answer


def load_text_model(
    source: str | os.PathLike[str],
    *,
    device: str = "cpu",
    threads: int | None = None,
    weights: str | None = None,
    precision: str | None = None,
    file: str | os.PathLike[str] | None = None,
    cache_bytes: int | None = None,
    max_sequences: int = DEFAULT_MAX_SEQUENCES,
    architecture: Architecture | None = None,
    group: Group | None = None,
) -> TextModel:
    """Loads a language model once, for many calls of `infini.generate`.

    Args:
        source: A folder, a model's file, or the name of a model on the Hugging Face hub.
        device: As in `infini.load`.
        threads: As in `infini.load`.
        weights: As in `infini.load`.
        precision: As in `infini.load`. None is "medium" for a quantised GGUF, and on a GPU for
            16-bit safetensors or GGUF. Otherwise it is "highest".
        file: The model's file, by its path inside the folder or the hub's repository.
        cache_bytes: The most memory of the KV cache. None holds two contexts, up to 4 GiB.
        max_sequences: The most answers in one step.
        architecture: A function that writes the model's graph, in place of its config's.
        group: The model is split over its ranks. Rank 0 generates, and the others `follow`.
    """
    with _sharing_failure(group):
        options = LoadOptions(
            device, threads, weights, precision, cache_bytes, max_sequences, architecture, group
        )
        checkpoint = find_checkpoint(source, file)
        settings = read_settings(checkpoint)
        return TextModel(checkpoint, settings, Tokenizer(settings), options)


def generate(
    model: str | os.PathLike[str] | TextModel,
    prompt: Prompt,
    *,
    max_tokens: int | None = DEFAULT_MAX_TOKENS,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    repetition_penalty: float | None = None,
    presence_penalty: float | None = None,
    frequency_penalty: float | None = None,
    logit_bias: Mapping[int, float] | None = None,
    seed: int | None = None,
    chat: bool | None = None,
    stop: str | Sequence[str] | None = None,
    logprobs: int | None = None,
    schema: Mapping[str, Any] | None = None,
    tools: Sequence[Mapping[str, Any]] | None = None,
    tool_choice: str | Mapping[str, Any] | None = None,
    thinking: bool | None = None,
) -> Generation:
    """Returns an iterator of the answer's pieces of text. Bad arguments raise `infini.Error` here.

    A sampling value of None is taken from the checkpoint's generation config.

    Args:
        model: The result of `infini.load_text_model`, or a source for it.
        prompt: A text, or a list of messages such as {"role": "user", "content": "Hello"}.
        max_tokens: The most tokens to generate. None means until the context is full.
        temperature: 0 takes the likeliest token, and sets the checkpoint's values aside. If the
            checkpoint does not sample, None means 0, or 1 with `top_k`, `top_p` or `min_p`.
        top_k: Samples among this many likeliest tokens. 0 means all.
        top_p: Samples among the fewest likeliest tokens whose probabilities add up to this.
        min_p: Samples among the tokens that are at least this share as likely as the likeliest.
        repetition_penalty: Above 1, makes the tokens of the prompt and answer so far less likely.
        presence_penalty: Is taken from the logit of each token that the answer has.
        frequency_penalty: Is taken from it once for each time that the answer has the token.
        logit_bias: What to add to the logits of some tokens, by their ids.
        seed: Makes sampling repeatable.
        chat: Whether a text is a user's message in the chat template, or is continued as it is.
            None uses the template if the model has one.
        stop: Texts that end the answer. They are left out of it.
        logprobs: Keeps each token's log probability, and those of so many likeliest tokens.
        schema: A JSON schema that the answer will fit, unless a limit cuts it short.
        tools: The functions that the model may call, as in OpenAI's API.
        tool_choice: "auto", "none", "required", or one function, as in OpenAI's API.
        thinking: The chat template's `enable_thinking`, as Qwen 3 has it.
    """
    sampling = Sampling(
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        min_p=min_p,
        repetition_penalty=repetition_penalty,
        presence_penalty=presence_penalty,
        frequency_penalty=frequency_penalty,
        logit_bias=logit_bias,
        seed=seed,
    )
    if tools is None and tool_choice is not None:
        raise InputError("tool_choice needs tools")
    offered = None if tools is None else Tools(tools, tool_choice)
    limits = Limits(max_tokens, stop)
    return start(
        model, Request(prompt, chat, sampling, limits, schema, offered, logprobs, thinking)
    )


def start(
    source: str | os.PathLike[str] | TextModel,
    request: Request,
    file: str | None = None,
    options: LoadOptions | None = None,
) -> Generation:
    """Checks the prompt against the tokenizer before any weights are downloaded or loaded."""
    if isinstance(source, TextModel):
        return Generation(source._backend, source._answer(request))
    checkpoint = find_checkpoint(source, file)
    settings = read_settings(checkpoint)
    tokenizer = Tokenizer(settings)
    answer = request.answer(tokenizer, settings.generation)
    model = TextModel(checkpoint, settings, tokenizer, options or LoadOptions())
    return Generation(model._backend, model._checked(answer))
