"""Decoding and prefill, against llama-bench. Neither side samples."""

from __future__ import annotations

import json
import statistics
from collections.abc import Sequence
from functools import partial

import infini
from infini import _timing
from infini.generation.architectures.decoder_network import BLOCK_SIZE
from infini.generation.paged_model import Chunk

from bench.checkpoints.files import GgufFile
from bench.checkpoints.llama_build import native_programs
from bench.generation.engines import Feed
from bench.generation.tasks import Decoding, Prefill
from bench.generation.tools import run
from bench.harness.report import print_header, print_row

DECODING, PREFILL = Decoding(64, 64), Prefill(512)


def start(model: infini.TextModel, capacity: int) -> Feed:
    past, blocks = 0, range(-(-capacity // BLOCK_SIZE))

    def feed(ids: Sequence[int]) -> object:
        nonlocal past
        past += len(ids)
        outcomes = model._backend._model.run([Chunk(ids, past - len(ids), blocks, 1, True)])
        return [outcome.logits for outcome in outcomes]

    return feed


def own_rates(model: infini.TextModel) -> list[float]:
    return [task.time(partial(start, model)).tokens_per_second for task in (DECODING, PREFILL)]


def baseline_rates(file: GgufFile, threads: int) -> list[float]:
    """The faster of those with and without flash attention."""
    program = [native_programs() / "llama-bench", "--model", file.path, "--threads", threads]
    options = ["--flash-attn", "0,1", "--repetitions", 1, "--output", "json"]
    sizes = [
        ["--n-prompt", 0, "--n-depth", DECODING.context, "--n-gen", DECODING.steps],
        ["--n-prompt", PREFILL.length, "--n-gen", 0],
    ]
    tests = [json.loads(run(*program, *options, *each)) for each in sizes]
    return [max(test["avg_ts"] for test in each) for each in tests]


def compare(
    files: Sequence[GgufFile], thread_counts: Sequence[int], rounds: int, precision: str | None
) -> None:
    figures = ["Threads", "Decoding", "llama.cpp", "Ratio", "Prefill", "llama.cpp", "Ratio"]
    print_header(["File"], figures, f"Tokens per second: {DECODING}, and {PREFILL}")
    for file in files:
        for threads in thread_counts:
            model = infini.load_text_model(file.path, threads=threads, precision=precision)
            turns = [partial(own_rates, model), partial(baseline_rates, file, threads)]
            own, baseline = _timing.interleave(turns, rounds)
            cells = [str(file), str(threads)]
            for ours, theirs in zip(
                zip(*own, strict=True), zip(*baseline, strict=True), strict=True
            ):
                cells += [f"{statistics.median(rates):.0f}" for rates in (ours, theirs)]
                cells.append(f"{_timing.median_ratio(ours, theirs):.2f}")
            print_row(cells)
