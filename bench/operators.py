"""Races the operators against PyTorch's on the CPU, and prints the table of ratios."""

from __future__ import annotations

import argparse
import itertools
import statistics
import time
from functools import partial

import infini
import torch
from infini import _timing
from operator_cases import FUSED, NAMES, Cases, Pair
from report import cpu_name, print_row

BLOCK_SECONDS = 0.05
# Without half arithmetic in the CPU, PyTorch can take minutes for a product. It then runs once.
SLOW_SECONDS = 2.0
# PyTorch rounds a half type after each of its steps.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def race(pair: Pair, dtype: torch.dtype, rounds: int) -> _timing.Race:
    start = time.perf_counter()
    expected = pair[1]()
    peer_seconds = time.perf_counter() - start
    error = _timing.relative_error(pair[0]().double().numpy(), expected.double().numpy())
    if not error <= TOLERANCES[dtype]:
        raise SystemExit(f"the results differ by a relative L2 error of {error:.1e}")
    if peer_seconds > SLOW_SECONDS:
        return _timing.Race([_timing.time_block(pair[0])], [peer_seconds], error)
    result = _timing.Race([], [], error)
    turns = list(zip(pair, (result.own, result.peer), strict=True))
    for _ in range(rounds):
        for call, times in turns:
            times.append(_timing.time_block(call, BLOCK_SECONDS))
        turns.reverse()
    return result


def print_table(dtype_name: str, arguments: argparse.Namespace) -> None:
    dtype = getattr(torch, dtype_name)
    columns = list(itertools.product(arguments.rows, arguments.threads))
    print_row([dtype_name, *(f"{rows} row(s), {threads} thread(s)" for rows, threads in columns)])
    print_row(["---"] + ["--:"] * len(columns))
    fused_ratios = []
    for name in arguments.operators:
        cells, ratios = [name], []
        for rows, threads in columns:
            torch.set_num_threads(threads)
            infini.ops.set_num_threads(threads)
            result = race(getattr(Cases(rows, dtype), name)(), dtype, arguments.rounds)
            ratios.append(statistics.median(result.ratios))
            cells.append(f"{ratios[-1]:.2f} ({statistics.median(result.own) * 1e6:,.1f} µs)")
        print_row(cells)
        if name in FUSED:
            fused_ratios.append(ratios)
    if fused_ratios:
        means = map(statistics.geometric_mean, zip(*fused_ratios, strict=True))
        print_row(["Geometric mean of the fused ones", *(f"{mean:.2f}" for mean in means)])
    print()


def print_tiny_call(rounds: int) -> None:
    a, b, out = torch.randn(3, 2, 4)
    peer = partial(torch.add, a, b, out=out.clone())
    print_row(["add on [2, 4], from Python", "Infini", "torch.add(out=)", "Ratio"])
    print_row(["---"] + ["--:"] * 3)
    for kind, convert in [("PyTorch tensors", torch.clone), ("NumPy arrays", torch.Tensor.numpy)]:
        own = partial(infini.ops.add, convert(a), convert(b), out=convert(out))
        times = [
            [_timing.time_block(call, BLOCK_SECONDS) for call in (own, peer)] for _ in range(rounds)
        ]
        medians = [f"{statistics.median(side) * 1e9:.0f} ns" for side in zip(*times, strict=True)]
        print_row([kind, *medians, f"{statistics.median(p / o for o, p in times):.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", default=NAMES)
    parser.add_argument("--dtypes", nargs="*", default=["float32", "float16", "bfloat16"])
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 512])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    own = f"Infini {infini.__version__} ({infini.cpu_instruction_set()})"
    print(f"{cpu_name()}; {own}; PyTorch {torch.__version__}\n")
    for dtype_name in arguments.dtypes:
        print_table(dtype_name, arguments)
    print_tiny_call(arguments.rounds)


if __name__ == "__main__":
    main()
