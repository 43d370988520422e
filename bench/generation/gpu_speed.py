"""Times a Llama of random weights on a GPU, against transformers with SDPA and graph replay.

Both run bfloat16 weights, and give each sequence's likeliest token.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from infini.generation.architectures import llama
from infini.generation.architectures.config import Config
from infini.generation.architectures.decoder_network import BLOCK_SIZE
from infini.generation.formats.safetensors_files import read_safetensors
from infini.generation.paged_model import Chunk, PagedModel
from infini.generation.sampling import Draw

from bench.harness.gpu import agrees, median_seconds, print_ratios, replay_of, set_up
from bench.harness.report import print_header

BATCHES = (1, 32)
TOLERANCE = 5e-2
GREEDY, SAMPLED = Draw(), Draw(uniform=0.5, top_p=0.9, top_k=50, temperature=0.8)


def random_llama(width: int, layers: int, vocabulary: int, device: str) -> Any:
    """By default it has the sizes of Llama 3.2 1B."""
    config = transformers.AutoConfig.for_model(
        "llama",
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // 64,
        num_key_value_heads=max(width // 256, 1),
        vocab_size=vocabulary,
        tie_word_embeddings=True,
    )
    with torch.device(device):
        make: Any = transformers.AutoModelForCausalLM.from_config
        return make(config, dtype=torch.bfloat16, attn_implementation="sdpa").eval()


def own_model(module: Any, folder: Path, context: int, device: str) -> PagedModel:
    module.save_pretrained(folder)
    return PagedModel(
        read_safetensors([*folder.glob("*.safetensors")]),
        Config.complete(module.config.to_diff_dict(), "the config"),
        llama.build,
        context_length=context,
        cache_bytes=sys.maxsize,
        max_sequences=max(BATCHES),
        load_options={"device": device, "precision": "medium", "fallback": False, "group": None},
        samples=True,
    )


def chunks_of(ids: torch.Tensor, past: int, context: int, draw: Draw | None) -> list[Chunk]:
    blocks = -(-context // BLOCK_SIZE)
    return [
        Chunk(row, past, range(index * blocks, (index + 1) * blocks), index + 1, True, draw)
        for index, row in enumerate(ids.tolist())
    ]


def update_in_place(*held: torch.Tensor) -> Callable[..., Any]:
    """In place of a layer's own method, which would copy its whole cache for each token."""
    whole = [torch.cat([tensor, tensor[:, :, :1]], 2) for tensor in held]

    def update(keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> Any:
        whole[0][:, :, -1:], whole[1][:, :, -1:] = keys, values
        return whole

    return update


def baseline_step(module: Any, ids: torch.Tensor, past: int) -> Callable[[], torch.Tensor]:
    """It gives the logits after `ids`, of which the first `past` are in a cache."""
    cache = transformers.DynamicCache(config=module.config)
    if past:
        module(ids[:, :past], past_key_values=cache, logits_to_keep=1)
        for layer in cache.layers:
            layer.update = update_in_place(layer.keys, layer.values)

    def step() -> torch.Tensor:
        more = {"past_key_values": cache} if past else {"use_cache": True}
        logits: torch.Tensor = module(ids[:, past:], logits_to_keep=1, **more).logits[:, -1]
        return logits

    return step


def compare(
    name: str, module: Any, model: PagedModel, ids: torch.Tensor, past: int, draw: Draw = GREEDY
) -> bool:
    """Returns whether the logits agree. The baseline never samples."""
    chunks = partial(chunks_of, context=model.context_length)
    if past:
        for chunk in chunks(ids[:, :past], 0, draw=GREEDY):
            model.run([chunk])
    own = partial(model.run, chunks(ids[:, past:], past, draw=draw))
    logits = baseline_step(module, ids, past)

    def eager() -> torch.Tensor:
        return logits().argmax(-1)

    eager()  # A capture needs the libraries to be warm.
    calls: list[Callable[[], Any]] = [own, eager, *filter(None, [replay_of(eager)])]
    times = median_seconds(calls, calls_per_wait=1)
    stored = sum(weight.nbytes for weight in module.parameters())
    print_ratios([name, str(len(ids))], times, f"{stored / times[0] / 1e9:,.0f}" if past else "")
    rows = [outcome.logits for outcome in model.run(chunks(ids[:, past:], past, draw=None))]
    return agrees(name, torch.stack([*map(torch.as_tensor, rows)]), logits().cpu(), TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--vocabulary", type=int, default=128256)
    parser.add_argument("--prompt", type=int, default=512)
    arguments = parser.parse_args()
    device, prompt = arguments.device, arguments.prompt
    set_up(device)
    module = random_llama(arguments.width, arguments.layers, arguments.vocabulary, device)
    ids = torch.randint(arguments.vocabulary, (max(BATCHES), prompt + 1), device=device)
    with tempfile.TemporaryDirectory() as folder:
        model = own_model(module, Path(folder), prompt + 1, device)
    figures = ["Batch", "Infini, ms", "vs eager", "vs graph replay", "Weights read, GB/s"]
    print_header(["Step"], figures)
    results = [compare("Prefill", module, model, ids[:1, :prompt], 0)]
    results += [compare("Decode", module, model, ids[:batch], prompt) for batch in BATCHES]
    results.append(compare("Decode and sample", module, model, ids[:1], prompt, SAMPLED))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
