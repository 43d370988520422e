"""A tiny Llama, exported with the standard Attention operator, on left-padded batches."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import infini
import onnx
import torch
import transformers
from infini import _baseline

NAMES = ("input_ids", "attention_mask")
VOCABULARY = 200
# The length of each sequence, by batch. The first batch is the one that the exporter sees.
LENGTHS = [(9, 4, 7), (70, 1), (5,)]


class Logits(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        settings: dict[str, Any] = {
            "vocab_size": VOCABULARY,
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
        }
        self.llama = transformers.AutoModelForCausalLM.from_config(
            transformers.LlamaConfig(**settings)
        )

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.llama(input_ids, attention_mask, use_cache=False).logits


def padded_batch(lengths: tuple[int, ...]) -> tuple[torch.Tensor, torch.Tensor]:
    longest = max(lengths)
    mask = torch.arange(longest) >= longest - torch.tensor(lengths)[:, None]
    return torch.randint(VOCABULARY, mask.shape), mask.long()


def errors(folder: Path) -> Iterator[tuple[str, float]]:
    """Yields each batch's distance from PyTorch's logits, at the padding too."""
    torch.manual_seed(0)
    module, batches = Logits().eval(), [padded_batch(lengths) for lengths in LENGTHS]
    path = folder / "padded_llama.onnx"
    folder.mkdir(parents=True, exist_ok=True)
    axes = dict.fromkeys((0, 1), torch.export.Dim.AUTO)
    torch.onnx.export(
        module,
        batches[0],
        path,
        input_names=NAMES,
        opset_version=23,
        dynamic_shapes=(axes, axes),
        verbose=False,
    )
    if not any(node.op_type == "Attention" for node in onnx.load(path).graph.node):
        raise SystemExit(f"{path} has no Attention node")
    model = infini.load(path)
    for lengths, batch in zip(LENGTHS, batches, strict=True):
        [logits] = model.run(dict(zip(NAMES, batch, strict=True))).values()
        with torch.no_grad():
            expected = module(*batch).numpy()
        yield f"padded llama {lengths}", _baseline.relative_error(logits, expected)
