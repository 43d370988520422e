"""A checkpoint in transformers, in float32."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from numpy.typing import NDArray


class Reference:
    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        self._model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32
        )

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer(text).input_ids)

    def encode_prompt(self, text: str) -> list[int]:
        """In the chat template, if there is one."""
        if self._tokenizer.chat_template is None:
            return self.encode(text)
        messages = [{"role": "user", "content": text}]
        encoded = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True)
        return list(encoded["input_ids"])

    def greedy_answer(self, prompt: Sequence[int], max_tokens: int) -> list[int]:
        """Without the stop token."""
        ids = torch.tensor([prompt])
        sequence = self._model.generate(
            ids, attention_mask=torch.ones_like(ids), max_new_tokens=max_tokens, do_sample=False
        )
        answer = sequence[0, len(prompt) :].tolist()
        return [token for token in answer if token != self._tokenizer.eos_token_id]

    def logits(self, ids: Sequence[int]) -> NDArray[Any]:
        with torch.inference_mode():
            rows: NDArray[Any] = self._model(torch.tensor([ids])).logits[0].numpy()
        return rows
