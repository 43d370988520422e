"""The model that is used as its authors publish it, not exported here."""

from __future__ import annotations

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

MINILM = "Xenova/all-MiniLM-L6-v2"


def minilm_path() -> str:
    return hf_hub_download(MINILM, "onnx/model.onnx")


def minilm_inputs(batch: int, length: int) -> dict[str, NDArray[np.int64]]:
    """Returns random tokens. Every row but the first ends in some padding."""
    rng = np.random.default_rng(0)
    used = rng.integers(1, length + 1, (batch, 1))
    used[0] = length
    return {
        "input_ids": rng.integers(1000, 20000, (batch, length)),
        "attention_mask": (np.arange(length) < used).astype(np.int64),
        "token_type_ids": np.zeros((batch, length), np.int64),
    }
