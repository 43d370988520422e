"""Greedy tokens against transformers, and perplexity against llama.cpp."""

from __future__ import annotations

import math
import re
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import infini
import numpy as np
from infini.generation.architectures.decoder_network import BLOCK_SIZE
from infini.generation.paged_model import Chunk

from bench.checkpoints.files import GgufFile, hub_name, safetensors_folder
from bench.checkpoints.llama_build import native_programs
from bench.generation.greedy_tokens import PROMPTS, verdict
from bench.generation.perplexity import TEXT, losses, split
from bench.generation.reference import Reference
from bench.generation.tools import installed
from bench.harness.report import print_header, print_row

ANSWER, WINDOW, WINDOWS = 64, 512, 8


def check_tokens(sizes: Sequence[str]) -> bool:
    texts, are_equal = PROMPTS["smollm2"], True
    print_header(
        ["Model"], ["Alone", "In a batch"], f"Answers of {ANSWER} tokens that equal transformers'"
    )
    for size in sizes:
        reference = Reference(hub_name(size))
        prompts = [*map(reference.encode_prompt, texts)]
        answers = [reference.greedy_answer(prompt, ANSWER) for prompt in prompts]
        sources = {kind: GgufFile(size, kind).path for kind in ("BF16", "F16")}
        for kind, path in {"safetensors": safetensors_folder(size), **sources}.items():
            cells = [f"{size} {kind}"]
            for readers in (1, len(texts)):
                models, limits = [infini.load_text_model(path)] * len(texts), [ANSWER] * len(texts)
                with ThreadPoolExecutor(readers) as pool:
                    verdicts = [*pool.map(verdict, models, texts, prompts, answers, limits)]
                cells.append(f"{verdicts.count('equal')} of {len(texts)}")
                are_equal &= set(verdicts) == {"equal"}
            print_row(cells)
    return are_equal


def own_perplexity(file: GgufFile, text: str) -> float:
    """As llama-perplexity has it: only the second half of each window is scored."""
    model = infini.load_text_model(file.path)
    paged, scored = model._backend._model, np.arange(WINDOW // 2, WINDOW - 1)
    ids, all_losses = model._tokenizer._tokenizer.encode(text, verbose=False), []
    for window in split(ids, WINDOW)[:WINDOWS]:
        inputs = paged.inputs([Chunk(window, 0, range(WINDOW // BLOCK_SIZE), 1, True)])
        logits = paged.run_fields(inputs | {"last_tokens": scored})["logits"]
        all_losses.append(losses(logits, np.array(window)[scored + 1]))
    return math.exp(np.concatenate(all_losses).mean())


def compare_perplexity(files: Sequence[GgufFile]) -> None:
    text = installed("gensim") / TEXT
    print_header(
        ["File"], ["Infini", "llama.cpp", "Change"], f"Perplexity of {WINDOWS} windows of {WINDOW}"
    )
    for file in files:
        command = [native_programs() / "llama-perplexity", "--model", file.path, "--file", text]
        command += [f"{word}" for word in ("--ctx-size", WINDOW, "--chunks", WINDOWS)]
        log = subprocess.run(command, capture_output=True, text=True, check=True)
        (theirs,) = map(float, re.findall(r"PPL = ([\d.]+)", log.stdout + log.stderr))
        ours = own_perplexity(file, text.read_text())
        print_row([str(file), f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs - 1:+.2%}"])
