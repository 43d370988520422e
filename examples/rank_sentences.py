"""Ranks sentences by how well they answer a query, with a pretrained MiniLM.

usage: rank_sentences.py [QUERY [SENTENCE ...]]
It needs huggingface_hub and "tokenizers<1", which `make run` installs.
"""

from __future__ import annotations

import sys
import time
from collections import Counter
from typing import Any

import edge_detector
import infini
import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.utils import logging
from numpy.typing import NDArray
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How do I make my program run faster?"
SENTENCES = [
    "The cat fell asleep on the warm windowsill.",
    "Profile the code first, then optimise the slowest loop.",
    "Bake the bread for forty minutes.",
    "A better algorithm can speed up software more than new hardware.",
    "She trains every morning to run a faster marathon.",
]


def embed(model: infini.Model, tokenizer: Tokenizer, texts: list[str]) -> NDArray[Any]:
    """Returns one unit vector per text: the mean of its tokens' states."""
    encodings = tokenizer.encode_batch(texts)
    mask = np.array([encoding.attention_mask for encoding in encodings])
    outputs = model.run(
        {
            "input_ids": [encoding.ids for encoding in encodings],
            "attention_mask": mask,
            "token_type_ids": [encoding.type_ids for encoding in encodings],
        }
    )
    sums = (outputs["last_hidden_state"] * mask[:, :, None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def rank(model_path: str, tokenizer_path: str, query: str, sentences: list[str]) -> None:
    model = infini.load(model_path)
    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokenizer.enable_padding()

    start = time.perf_counter()
    vectors = embed(model, tokenizer, [query, *sentences])
    milliseconds = (time.perf_counter() - start) * 1e3

    print(f"\nQuery: {query}\n")
    for score, sentence in sorted(zip(vectors[1:] @ vectors[0], sentences, strict=True))[::-1]:
        print(f"  {score:6.3f}  {sentence}")
    kernels = Counter(step.kernel for step in model.steps() if step.kernel not in ("view", "shape"))
    print(f"\n{REPOSITORY} ran in {milliseconds:.1f} ms on {model.threads} thread(s).")
    print("Steps by kernel:", ", ".join(f"{n} {kernel}" for kernel, n in kernels.most_common()))


def main() -> None:
    logging.set_verbosity_error()
    print(f"Fetching {REPOSITORY} (90 MB, kept in the Hugging Face cache)", flush=True)
    try:
        tokenizer_path = hf_hub_download(REPOSITORY, "tokenizer.json")
        model_path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    except Exception as error:  # The hub's client raises many unrelated types.
        print(f"The model could not be downloaded from Hugging Face ({type(error).__name__}).")
        print("Running a model that needs no download instead.\n")
        edge_detector.main()
        return
    query, *sentences = sys.argv[1:] or [QUERY]
    rank(model_path, tokenizer_path, query, sentences or SENTENCES)


if __name__ == "__main__":
    main()
