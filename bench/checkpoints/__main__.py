"""Checks and times SmolLM2 from its checkpoints, against transformers and llama.cpp."""

from __future__ import annotations

import argparse
import sys

from bench.checkpoints import memory, serving, soak, speed
from bench.checkpoints.files import KINDS, SIZES, GgufFile
from bench.harness.options import positive
from bench.harness.report import machine_and_version

PARTS = ["tokens", "perplexity", "speed", "serving", "memory", "soak"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench.checkpoints", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--threads", type=positive, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--precision", help="Infini's, in the part speed; default: its own")
    parser.add_argument("--minutes", type=positive, default=10, help="of the part soak")
    return parser.parse_args()


def main() -> int:
    from bench.checkpoints import accuracy  # noqa: PLC0415 - fresh processes must not get PyTorch

    arguments = parse_arguments()
    parts, is_right = arguments.parts, True
    files = [GgufFile(size, kind) for size in arguments.sizes for kind in arguments.kinds]
    print(f"{machine_and_version()}; medians of {arguments.rounds} round(s)")
    if "tokens" in parts:
        is_right &= accuracy.check_tokens(arguments.sizes)
    if "perplexity" in parts:
        accuracy.compare_perplexity([file for file in files if file.kind.startswith("Q")])
    if "speed" in parts:
        speed.compare(files, arguments.threads, arguments.rounds, arguments.precision)
    if "serving" in parts:
        serving.compare(files, arguments.threads, arguments.rounds)
    if "memory" in parts:
        memory.report(files)
    if "soak" in parts:
        is_right &= soak.check(GgufFile(SIZES[0], "Q4_0"), arguments.minutes)
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
