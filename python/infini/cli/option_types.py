"""Arguments that several commands take."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from infini._options import PRECISIONS


def at_least(lowest: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be at least {lowest}")
        return int(text)

    return integer


def add_precision(
    parser: argparse._ActionsContainer, default: str | None = "highest", text: str = "highest"
) -> None:
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default=default,
        help="how far float32 products may round their factors: not at all, to about TF32's "
        f"accuracy, or to bfloat16 and int8 blocks; default: {text}",
    )
