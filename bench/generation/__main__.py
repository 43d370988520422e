"""Checks and times text generation from ONNX, against transformers and ONNX Runtime."""

from __future__ import annotations

import argparse
import sys
from importlib.metadata import version

from bench.generation import against_onnxruntime, bandwidth, footprint, greedy_tokens
from bench.generation.checkpoints import CHECKPOINTS
from bench.generation.comparison import Schedule
from bench.generation.tasks import Decoding, Prefill
from bench.harness.options import positive
from bench.harness.report import machine_and_version

PARTS = ["tokens", "decode", "bandwidth", "prompt", "memory"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("bench.generation", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=CHECKPOINTS, default=list(CHECKPOINTS))
    parser.add_argument("--threads", type=positive, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--answer", type=positive, default=64, help="greedy tokens to compare")
    parser.add_argument("--context", type=positive, default=64, help="tokens before decoding")
    parser.add_argument("--steps", type=positive, default=128, help="tokens to decode")
    parser.add_argument("--prompt", type=positive, default=512, help="tokens to prefill")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    parts = arguments.parts
    checkpoints = [CHECKPOINTS[name] for name in arguments.models]
    schedule = Schedule(sorted(set(arguments.threads)), arguments.rounds)
    decoding, prefill = Decoding(arguments.context, arguments.steps), Prefill(arguments.prompt)
    for checkpoint in checkpoints:
        checkpoint.onnx_file()
    print(
        f"{machine_and_version()}; "
        f"ONNX Runtime {version('onnxruntime')}; transformers {version('transformers')}; "
        f"medians of {schedule.rounds} round(s)"
    )

    are_equal = True
    if "tokens" in parts:
        are_equal = greedy_tokens.check(checkpoints, schedule.threads, arguments.answer)
    if "decode" in parts:
        against_onnxruntime.compare(checkpoints, decoding, schedule)
    if "bandwidth" in parts:
        bandwidth.compare(checkpoints, decoding, schedule)
    if "prompt" in parts:
        against_onnxruntime.compare(checkpoints, prefill, schedule)
    if "memory" in parts:
        footprint.compare(checkpoints, decoding, schedule)
    if not are_equal:
        print("\nSome tokens differ from those of transformers.", file=sys.stderr)
    return 0 if are_equal else 1


if __name__ == "__main__":
    sys.exit(main())
