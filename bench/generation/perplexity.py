"""Measures what weight-only quantisation costs SmolLM2 in perplexity, checked by transformers.

The text is the start of the Lee background corpus, news reports of the Australian Broadcasting
Corporation, as the gensim package ships it.
"""

from __future__ import annotations

import argparse
import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.generation.checkpoints import CHECKPOINTS
from bench.generation.engines import Feed, Start, infini_plain, onnxruntime_plain
from bench.generation.reference import Reference
from bench.generation.tools import installed
from bench.harness.options import positive
from bench.harness.report import print_header, print_row

TEXT = "gensim/test/test_data/lee_background.cor"
EXACT, FROM_GENAI = CHECKPOINTS["smollm2"], CHECKPOINTS["smollm2-int4"]


@dataclass(frozen=True)
class Score:
    perplexity: float
    #: The likeliest token at each position.
    choices: NDArray[Any]


def losses(logits: NDArray[Any], targets: Sequence[int]) -> NDArray[Any]:
    """The negative logarithm of each target's probability."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    totals = np.exp(shifted).sum(axis=1, dtype=np.float64)
    return np.asarray(np.log(totals) - shifted[np.arange(len(targets)), targets])


def score(logits_of: Feed, windows: Sequence[Sequence[int]]) -> Score:
    """Each window starts with an empty KV cache, and all its tokens but the first are predicted."""
    all_losses, choices = [], []
    for window in windows:
        logits = logits_of(window)[:-1]
        all_losses.append(losses(logits, window[1:]))
        choices.append(logits.argmax(axis=1))
    return Score(math.exp(np.concatenate(all_losses).mean()), np.concatenate(choices))


def split(ids: Sequence[int], size: int) -> list[Sequence[int]]:
    return [ids[begin : begin + size] for begin in range(0, len(ids), size)]


def in_chunks(start: Start, chunk: int) -> Feed:
    def logits_of(window: Sequence[int]) -> NDArray[Any]:
        feed = start(len(window))
        return np.concatenate([feed(ids) for ids in split(window, chunk)])

    return logits_of


def loaded_engines(threads: int) -> Iterator[tuple[str, str, Start]]:
    yield EXACT.name, "Infini", infini_plain(EXACT, threads)
    for weights in EXACT.quantised_weights:
        yield EXACT.name, f"Infini, {weights}", infini_plain(EXACT, threads, weights)
    yield FROM_GENAI.name, "Infini", infini_plain(FROM_GENAI, threads)
    yield FROM_GENAI.name, "ONNX Runtime", onnxruntime_plain(FROM_GENAI, threads)


def print_score(model: str, engine: str, actual: Score, expected: Score) -> None:
    change = actual.perplexity / expected.perplexity - 1
    agreement = np.mean(actual.choices == expected.choices)
    print_row([model, engine, f"{actual.perplexity:.3f}", f"{change:+.2%}", f"{agreement:.1%}"])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench.generation.perplexity", description=__doc__)
    parser.add_argument("--tokens", type=positive, default=8192)
    parser.add_argument("--window", type=positive, default=512)
    parser.add_argument(
        "--chunk", type=positive, help="tokens per prefill chunk; 1 is as in decoding"
    )
    parser.add_argument("--threads", type=positive, default=2)
    arguments = parser.parse_args()
    if min(arguments.tokens, arguments.window) < 2:
        parser.error("a window needs two tokens to predict one")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    for checkpoint in (EXACT, FROM_GENAI):
        checkpoint.onnx_file()
    text = (installed("gensim") / TEXT).read_bytes()
    reference = Reference(EXACT.hub_name)
    ids = reference.encode(text.decode())[: arguments.tokens]
    windows, chunk = split(ids, arguments.window), arguments.chunk or arguments.window
    print(f"The first {len(ids)} tokens of {TEXT}, SHA-256 {hashlib.sha256(text).hexdigest()}")

    title = f"Perplexity in windows of {arguments.window} tokens, fed {chunk} at a time"
    print_header(["Model", "Engine"], ["Perplexity", "Change", "Same likeliest token"], title)
    expected = score(reference.logits, windows)
    print_score(EXACT.name, "transformers, float32", expected, expected)
    for model, engine, start in loaded_engines(arguments.threads):
        print_score(model, engine, score(in_chunks(start, chunk), windows), expected)


if __name__ == "__main__":
    main()
