"""Decode attention against the memory's bandwidth, prefill against PyTorch, and sampling."""

from __future__ import annotations

import statistics
from typing import Any

import ml_dtypes  # noqa: F401  # It teaches NumPy the name "bfloat16".
import numpy as np
import torch
from infini import _timing, ops

from bench.harness.report import cpu_name, print_header, print_row

METHOD = _timing.Method(rounds=5)
BLOCK_SIZE = 16
VOCABULARY = 150_000
#: Query heads, key heads and head size: those of Llama 3 8B and of SmolLM2-135M.
HEADS = [(32, 8, 128), (9, 3, 64)]
rng = np.random.default_rng(0)


def random(*shape: int, dtype: str) -> Any:
    pool = rng.standard_normal(100_003, np.float32).astype(dtype)
    return np.resize(pool, shape)


def decode(heads: tuple[int, int, int], dtype: str) -> str:
    """The caches hold 512 MB, in shuffled blocks, for sequences of 2,048 tokens."""
    length, (query_heads, key_heads, size) = 2048, heads
    sequences = (256 << 20) // (length * key_heads * size * np.dtype(dtype).itemsize)
    tables = rng.permutation(sequences * length // BLOCK_SIZE).reshape(sequences, -1)
    caches = random(2, tables.size, key_heads, BLOCK_SIZE, size, dtype=dtype)
    q, lengths = random(sequences, query_heads, size, dtype=dtype), np.full(sequences, length)
    floats = np.ones((64, caches.nbytes // 256), np.float32)
    own, plain_read = _timing.time_calls(
        [
            lambda: ops.paged_attention(q, *caches, tables, lengths),
            lambda: ops.reduce_sum(floats, [1]),
        ],
        METHOD,
    )
    rate = caches.nbytes / statistics.median(own) / 1e9
    return f"{rate:.0f} GB/s, {_timing.median_ratio(plain_read, own):.0%}"


def prefill(heads: tuple[int, int, int], dtype: str) -> str:
    """One sequence of 1,024 tokens. PyTorch gets dense keys and values."""
    length, (query_heads, key_heads, size) = 1024, heads
    q = random(length, query_heads, size, dtype=dtype)
    k, v = random(2, length, key_heads, size, dtype=dtype)
    table = rng.permutation(length // BLOCK_SIZE)
    caches = np.empty((2, len(table), key_heads, BLOCK_SIZE, size), dtype)
    ops.paged_caching(k, v, (table[:, None] * BLOCK_SIZE + np.arange(BLOCK_SIZE)).ravel(), *caches)
    arguments = q, *caches, table[None], np.array([length]), np.array([0, length])
    dense = [
        torch.from_numpy(x.astype(np.float32))
        .to(getattr(torch, dtype))
        .transpose(0, 1)
        .contiguous()[None]
        for x in (q, k, v)
    ]

    def theirs() -> Any:
        return torch.nn.functional.scaled_dot_product_attention(
            *dense, is_causal=True, enable_gqa=True
        )

    def ours() -> Any:
        return ops.paged_attention_prefill(*arguments)

    expected = theirs()[0].transpose(0, 1).float().numpy()
    np.testing.assert_allclose(ours().astype(np.float32), expected, atol=3e-2)
    own, baseline = _timing.time_calls([ours, theirs], METHOD)
    return f"{_timing.median_ratio(baseline, own):.2f}"


def sampling(topp: float, topk: int) -> float:
    """Microseconds, with a new uniform number each time. The tokens follow Zipf's law."""
    logits = rng.permutation(-1.5 * np.log(np.arange(1, VOCABULARY + 1, dtype=np.float32)))
    (times,) = _timing.time_calls(
        [lambda: ops.random_sample(logits, rng.random(), topp, topk, 1)], METHOD
    )
    return statistics.median(times) * 1e6


def main() -> None:
    print(f"{cpu_name()}, PyTorch {torch.__version__}\n")
    print_header(["Heads", "Type"], ["Threads", "Decode", "Prefill"])
    for heads in HEADS:
        for dtype in ("float32", "bfloat16"):
            for threads in (1, 2):
                ops.set_num_threads(threads)
                torch.set_num_threads(threads)
                print_row(
                    [str(heads), dtype, str(threads), decode(heads, dtype), prefill(heads, dtype)]
                )
    print()
    for topp, topk in ((1, 1), (0.9, 50), (0.9, 0), (1, 0)):
        print(f"Sampling with topp {topp} and topk {topk}: {sampling(topp, topk):.0f} microseconds")


if __name__ == "__main__":
    main()
