"""Times the operators against PyTorch's on the CPU, and prints the table of ratios."""

from __future__ import annotations

import argparse
import itertools
import statistics
from functools import partial

import infini
import torch
from infini import _baseline, _timing

from bench.harness.report import machine_and_version, print_header, print_row
from bench.ops.cases import FUSED, NAMES, Cases, Pair

BLOCK_SECONDS = 0.05
# Without float16 arithmetic in the CPU, PyTorch can take minutes for a matmul. It then runs once.
SLOW_SECONDS = 2.0
# PyTorch rounds to float16 or bfloat16 after each of its steps.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def method(rounds: int) -> _timing.Method:
    return _timing.Method(rounds, warm_up_seconds=0, block_seconds=BLOCK_SECONDS)


def compare(pair: Pair, dtype: torch.dtype, rounds: int) -> list[list[float]]:
    """Checks that the results agree. Returns Infini's seconds by round, and then PyTorch's."""
    own, baseline = pair
    baseline_seconds, expected = _timing.timed(baseline)
    _baseline.require_agreement(
        [own().double().numpy()], [expected.double().numpy()], TOLERANCES[dtype]
    )
    if baseline_seconds > SLOW_SECONDS:
        return [*_timing.time_calls([own], _timing.Method(rounds=1)), [baseline_seconds]]
    return _timing.time_calls(pair, method(rounds))


def print_table(dtype_name: str, arguments: argparse.Namespace) -> None:
    dtype = getattr(torch, dtype_name)
    columns = list(itertools.product(arguments.rows, arguments.threads))
    print_header([dtype_name], [f"{rows} row(s), {count} thread(s)" for rows, count in columns])
    fused_ratios = []
    for name in arguments.operators:
        cells, ratios = [name], []
        for rows, threads in columns:
            torch.set_num_threads(threads)
            infini.ops.set_num_threads(threads)
            ours, theirs = compare(getattr(Cases(rows, dtype), name)(), dtype, arguments.rounds)
            ratios.append(_timing.median_ratio(theirs, ours))
            cells.append(f"{ratios[-1]:.2f} ({statistics.median(ours) * 1e6:,.1f} µs)")
        print_row(cells)
        if name in FUSED:
            fused_ratios.append(ratios)
    if fused_ratios:
        means = map(statistics.geometric_mean, zip(*fused_ratios, strict=True))
        print_row(["Geometric mean of the fused ones", *(f"{mean:.2f}" for mean in means)])
    print()


def print_tiny_call(rounds: int) -> None:
    a, b, out = torch.randn(3, 2, 4)
    baseline = partial(torch.add, a, b, out=out.clone())
    print_header(["add on [2, 4], from Python"], ["Infini", "torch.add(out=)", "Ratio"])
    for kind, convert in [("PyTorch tensors", torch.clone), ("NumPy arrays", torch.Tensor.numpy)]:
        own = partial(infini.ops.add, convert(a), convert(b), out=convert(out))
        ours, theirs = _timing.time_calls([own, baseline], method(rounds))
        medians = [f"{statistics.median(times) * 1e9:.0f} ns" for times in (ours, theirs)]
        print_row([kind, *medians, f"{_timing.median_ratio(theirs, ours):.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", default=NAMES)
    parser.add_argument("--dtypes", nargs="*", default=["float32", "float16", "bfloat16"])
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 512])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(f"{machine_and_version()}; PyTorch {torch.__version__}\n")
    for dtype_name in arguments.dtypes:
        print_table(dtype_name, arguments)
    print_tiny_call(arguments.rounds)


if __name__ == "__main__":
    main()
