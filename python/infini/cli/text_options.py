"""The arguments of `infini generate`, `infini chat` and `infini serve`."""

from __future__ import annotations

import argparse
import re

from infini.cli import terminal
from infini.cli.option_types import add_precision, at_least
from infini.distributed import DEFAULT_TIMEOUT
from infini.generation.api import DEFAULT_MAX_TOKENS
from infini.generation.backend import DEFAULT_MAX_SEQUENCES


def add_for_generate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prompt", required=True, metavar="TEXT", help="what to answer")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--system", metavar="TEXT", help="a system message before the prompt")
    form.add_argument("--raw", action="store_true", help="continue the text, with no chat template")
    _add_answering(parser, DEFAULT_MAX_TOKENS)
    _add_loading(parser)


def add_for_chat(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--system", metavar="TEXT", help="a system message")
    _add_answering(parser, None)
    _add_loading(parser)


def add_for_serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=_port, default=8000, metavar="N", help="default: 8000")
    parser.add_argument("--name", help="the model's name in requests; default: MODEL")

    access = parser.add_argument_group("access")
    key = access.add_mutually_exclusive_group()
    key.add_argument("--api-key", metavar="KEY", help="default: $INFINI_API_KEY, which ps hides")
    key.add_argument(
        "--no-api-key", action="store_true", help="listen beyond loopback even without a key"
    )
    for name, text in (
        ("origin", "let web pages of this origin call it, as in https://example.com"),
        ("host", "without a key, also answer under this host name"),
    ):
        access.add_argument(
            f"--allow-{name}", action="append", default=[], metavar=name.upper(), help=text
        )

    limits = parser.add_argument_group("limits")
    limits.add_argument(
        "--max-sequences",
        type=at_least(1),
        default=DEFAULT_MAX_SEQUENCES,
        metavar="N",
        help="the most answers in one step; default: %(default)s",
    )
    limits.add_argument(
        "--max-queue",
        type=at_least(0),
        default=128,
        metavar="N",
        help="how many more requests may wait; default: %(default)s",
    )
    limits.add_argument("--max-body", type=_size, default="4M", metavar="SIZE", help="default: 4M")
    _add_loading(parser)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("must be from 0 to 65535")
    return int(text)


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)(?:([KMG])I?)?B?", text.upper())
    if match is None:
        raise argparse.ArgumentTypeError("must be a number of bytes, as in 4096, 512M or 1.5G")
    return int(float(match[1]) * 1024 ** " KMG".index(match[2] or " "))


def _add_answering(parser: argparse.ArgumentParser, max_tokens: int | None) -> None:
    parser.add_argument(
        "--max-tokens",
        type=int,
        default=max_tokens,
        metavar="N",
        help=f"default: {max_tokens or 'until the context is full'}",
    )
    parser.add_argument(
        "--stop", action="append", metavar="TEXT", help="end before this text; may be repeated"
    )

    sampling = parser.add_argument_group(
        "sampling",
        "The defaults are the checkpoint's. If it has none, the likeliest token is taken.",
    )
    sampling.add_argument(
        "--temperature", type=float, metavar="T", help="0 always takes the likeliest token"
    )
    sampling.add_argument("--top-k", type=int, metavar="K", help="keep the K likeliest tokens")
    sampling.add_argument(
        "--top-p", type=float, metavar="P", help="keep the likeliest tokens that add up to P"
    )
    sampling.add_argument(
        "--min-p", type=float, metavar="P", help="keep tokens at least P as likely as the likeliest"
    )
    sampling.add_argument(
        "--repetition-penalty", type=float, metavar="R", help="above 1, avoid tokens already seen"
    )
    sampling.add_argument(
        "--presence-penalty",
        type=float,
        metavar="P",
        help="lower the logits of the answer's tokens",
    )
    sampling.add_argument(
        "--frequency-penalty", type=float, metavar="P", help="the same, for each time one occurs"
    )
    sampling.add_argument("--seed", type=int, metavar="N", help="default: a new one each time")


def _add_loading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a folder, a GGUF or ONNX file, or a model on the Hugging Face hub",
    )
    loading = parser.add_argument_group("loading")
    loading.add_argument("--file", metavar="PATH", help="which model file of the checkpoint")
    loading.add_argument(
        "--weights", choices=["int8", "int4"], help="weight-only quantisation, at load"
    )
    add_precision(loading, None, "medium for a quantised GGUF, or else highest")
    loading.add_argument(
        "--cache-size",
        type=_size,
        dest="cache_bytes",
        metavar="SIZE",
        help="the most memory of the KV cache, as in 512M; default: two contexts, up to 4G",
    )
    loading.add_argument("--device", type=terminal.escaped, default="cpu", help="default: cpu")
    loading.add_argument("--threads", type=int, metavar="N", help="default: all available cores")
    loading.add_argument(
        "--rank-timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="under mpiexec, how long a rank waits for a silent one; default: %(default)g",
    )
