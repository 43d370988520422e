"""Times large operators against PyTorch's on a GPU, and against the bandwidth of a copy."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from infini import ops
from torch.nn import functional

from bench.harness.gpu import agrees, median_seconds, set_up
from bench.harness.report import print_header, print_row

EPS = 1e-6
CALLS_PER_WAIT = 10
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


class Case(NamedTuple):
    own: Callable[..., Any]  # It takes `out` and `fallback`.
    baseline: Callable[[], torch.Tensor]
    # The large tensors that it has to read or write. None if arithmetic sets its speed.
    tensors: int | None


def attention_case(shape: tuple[int, int, int], dtype: torch.dtype) -> Case:
    """For a batch, its queries and its keys. There are 32 heads of 128, in groups of 4."""
    batch, queries, keys = shape
    query = torch.randn(batch, 32, queries, 128).to(dtype)
    key, value = torch.randn(2, batch, 8, keys, 128).to(dtype)
    sdpa, is_causal = functional.scaled_dot_product_attention, queries > 1
    return Case(
        partial(ops.attention, query, key, value, causal=is_causal),
        partial(sdpa, query, key, value, is_causal=is_causal, enable_gqa=True),
        None,
    )


def cases(rows: int, width: int, dtype: torch.dtype) -> dict[str, Case]:
    x, y = torch.randn(2, rows, width).to(dtype)
    a, b = torch.randn(2, width, width).to(dtype)
    weight, bias = torch.randn(2, width).to(dtype)
    return {
        "gemm": Case(partial(ops.gemm, a, b), lambda: a @ b, None),
        "linear": Case(
            partial(ops.linear, a, b, bias), lambda: functional.linear(a, b, bias), None
        ),
        "attention, prefill": attention_case((1, width // 2, width // 2), dtype),
        "attention, decode": attention_case((32, 1, width // 2), dtype),
        "add": Case(partial(ops.add, x, y), lambda: x + y, 3),
        "gelu": Case(partial(ops.gelu, x), lambda: functional.gelu(x), 2),
        "swiglu": Case(partial(ops.swiglu, x, y), lambda: functional.silu(y).mul_(x), 3),
        "softmax": Case(partial(ops.softmax, x), lambda: x.softmax(-1), 2),
        "rms_norm": Case(
            partial(ops.rms_norm, x, weight, EPS),
            lambda: functional.rms_norm(x, [width], weight, EPS),
            2,
        ),
        "layer_norm": Case(
            partial(ops.layer_norm, x, weight, bias),
            lambda: functional.layer_norm(x, [width], weight, bias),
            2,
        ),
    }


def print_table(rows: int, width: int, dtype: torch.dtype) -> bool:
    """Returns whether all results agree."""
    all_agree = True
    source = torch.randn(rows, width).to(dtype)
    copy = partial(torch.empty_like(source).copy_, source)
    print_header([str(dtype)], ["Infini, µs", "vs PyTorch", "Share of copy bandwidth"])
    for name, case in cases(rows, width, dtype).items():
        expected = case.baseline()
        own = partial(case.own, out=torch.empty_like(expected), fallback=False)
        all_agree &= agrees(name, own(), expected, TOLERANCES[dtype])
        ours, theirs, copying = median_seconds([own, case.baseline, copy], CALLS_PER_WAIT)
        share = f"{case.tensors / 2 * copying / ours:.0%}" if case.tensors else ""
        print_row([name, f"{ours * 1e6:,.0f}", f"{theirs / ours:.2f}", share])
    print()
    return all_agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--rows", type=int, default=32768, help="enough to outgrow the caches")
    parser.add_argument("--width", type=int, default=4096)
    arguments = parser.parse_args()
    set_up(arguments.device)
    with torch.device(arguments.device):
        results = [print_table(arguments.rows, arguments.width, dtype) for dtype in TOLERANCES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
