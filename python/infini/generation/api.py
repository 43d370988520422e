"""`infini.generate` and `infini.load_text_model`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from infini._model import Model
from infini.generation.checkpoint import find_checkpoint
from infini.generation.constraints import Constraints
from infini.generation.decoder import Decoder, DecoderModel, load_decoder
from infini.generation.sampling import Sampler, Sampling
from infini.generation.settings import read_settings
from infini.generation.stream import Generation, Limits
from infini.generation.tokenizer import Prompt, Tokenizer, check_prompt

DEFAULT_MAX_TOKENS = 256


class TextModel:
    """A language model and its tokenizer, from `infini.load_text_model`.

    Any number of answers may be generated from it at once, on any threads.
    """

    def __init__(self, model: DecoderModel, tokenizer: Tokenizer, defaults: dict[str, Any]) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self._defaults = defaults

    @property
    def model(self) -> Model:
        """The decoder. It gives logits for its last position only."""
        return self._model.model

    @property
    def context_length(self) -> int | None:
        """The most tokens of prompt and answer together. None if the checkpoint does not say."""
        return self._tokenizer.context_length


def load_text_model(
    source: str | os.PathLike[str],
    *,
    device: str = "cpu",
    threads: int | None = None,
    weights: str | None = None,
    precision: str = "highest",
    file: str | os.PathLike[str] | None = None,
) -> TextModel:
    """Loads a language model once, for many calls of `infini.generate`.

    Args:
        source: A folder, an .onnx file in one, or the name of a model on the Hugging Face hub.
        device: As in `infini.load`.
        threads: As in `infini.load`.
        weights: As in `infini.load`.
        precision: As in `infini.load`.
        file: The ONNX file, by its path inside the folder or the hub's repository.
    """
    checkpoint = find_checkpoint(source, file)
    settings = read_settings(checkpoint)
    model = load_decoder(
        checkpoint.fetch_model(),
        device=device,
        threads=threads,
        weights=weights,
        precision=precision,
    )
    return TextModel(model, Tokenizer(settings), settings.generation)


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
    seed: int | None = None,
    chat: bool | None = None,
    stop: str | Sequence[str] | None = None,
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
        seed: Makes sampling repeatable.
        chat: Whether a text is a user's message in the chat template, or is continued as it is.
            None uses the template if the model has one.
        stop: Texts that end the answer. They are left out of it.
    """
    sampling = Sampling(temperature, top_k, top_p, min_p, repetition_penalty, seed)
    return start(model, prompt, chat, sampling, Limits(max_tokens, stop))


def start(
    source: str | os.PathLike[str] | TextModel,
    prompt: Prompt,
    chat: bool | None,
    sampling: Sampling,
    limits: Limits,
    file: str | None = None,
    **load_options: Any,
) -> Generation:
    """Checks the prompt against the tokenizer before any weights are downloaded or loaded."""
    check_prompt(prompt, chat)
    if isinstance(source, TextModel):
        model, tokenizer = source._model, source._tokenizer
        ids = tokenizer.encode_prompt(prompt, chat)
        sampling, constraints = _by_config(source._defaults, sampling, ids)
    else:
        checkpoint = find_checkpoint(source, file)
        settings = read_settings(checkpoint)
        tokenizer = Tokenizer(settings)
        ids = tokenizer.encode_prompt(prompt, chat)
        sampling, constraints = _by_config(settings.generation, sampling, ids)
        model = load_decoder(checkpoint.fetch_model(), **load_options)
    return Generation(Decoder(model), tokenizer, ids, Sampler(sampling), constraints, limits)


def _by_config(
    config: dict[str, Any], sampling: Sampling, prompt: Sequence[int]
) -> tuple[Sampling, Constraints]:
    """A temperature of 0 sets the whole generation config aside."""
    constraints = Constraints.read({} if sampling.temperature == 0 else config, len(prompt))
    return sampling.with_defaults(config), constraints
