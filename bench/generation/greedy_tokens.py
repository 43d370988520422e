"""Checks that `infini.generate` picks the tokens that transformers picks in float32."""

from __future__ import annotations

from collections.abc import Sequence

import infini

from bench.generation.checkpoints import Checkpoint
from bench.harness.report import print_header, print_row

# Each answer runs to at least 64 tokens.
PROMPTS = {
    "smollm2": [
        "Why is the sky blue? Explain it in detail.",
        "Write a story about a lighthouse keeper.",
        "Write a Python function that merges two sorted lists, and explain it.",
        "List ten things to see in Paris.",
        "Describe how bread is made, step by step.",
    ],
    "gpt2": [
        "The history of the printing press begins",
        "In a small village by the sea, there lived",
        "Scientists announced on Tuesday that",
        "The best way to learn a language is",
        "Once the engine has started,",
    ],
}


def verdict(
    model: infini.TextModel, text: str, prompt: list[int], answer: list[int], limit: int
) -> str:
    generation = infini.generate(model, text, max_tokens=limit, temperature=0)
    "".join(generation)
    if list(generation.prompt_tokens) != prompt:
        return "another prompt"
    tokens = list(generation.tokens)
    if tokens == answer:
        return "equal"
    same = 0
    while tokens[same : same + 1] == answer[same : same + 1]:
        same += 1
    return f"differ after {same}"


def check(checkpoints: Sequence[Checkpoint], thread_counts: Sequence[int], limit: int) -> bool:
    """Prints a table, and returns whether all tokens are equal."""
    from bench.generation.reference import Reference  # noqa: PLC0415 - only this part needs PyTorch

    figures = ["Tokens", *(f"{threads} thread(s)" for threads in thread_counts)]
    print_header(["Model", "Prompt"], figures, "Greedy tokens against transformers in float32")
    are_equal = True
    for checkpoint in checkpoints:
        if checkpoint.name not in PROMPTS:
            continue
        reference, path = Reference(checkpoint.hub_name), checkpoint.onnx_file()
        models = [infini.load_text_model(path, threads=threads) for threads in thread_counts]
        for text in PROMPTS[checkpoint.name]:
            prompt = reference.encode_prompt(text)
            answer = reference.greedy_answer(prompt, limit)
            verdicts = [verdict(model, text, prompt, answer, limit) for model in models]
            print_row([checkpoint.name, text, str(len(answer)), *verdicts])
            are_equal &= set(verdicts) == {"equal"}
    return are_equal
