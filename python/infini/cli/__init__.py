"""The `infini` command."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn, TextIO

import infini
from infini.cli import (
    chat,
    commands,
    device_commands,
    generate,
    profile,
    serve,
    terminal,
    text_options,
    verify,
)
from infini.cli.option_types import add_precision, at_least


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(terminal.escaped(message))


def _model_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("model", metavar="MODEL", help="an .onnx file, or a pipe")
    parser.add_argument("--device", type=terminal.escaped, default="cpu", help="default: cpu")
    parser.add_argument("--threads", type=int, metavar="N", help="default: all available cores")
    parser.add_argument("--no-optimize", action="store_true", help="do not fuse or rewrite nodes")
    parser.add_argument(
        "--no-fallback",
        action="store_true",
        help="refuse to run any step on the CPU for another device",
    )
    add_precision(parser)
    parser.add_argument(
        "--tf32", action="store_true", help="let a GPU round float32 operands to TensorFloat-32"
    )
    parser.add_argument("--prefer", choices=["torch"], help="use PyTorch's kernels first")
    parser.add_argument("--no-graphs", action="store_true", help="do not capture CUDA graphs")
    return parser


def _input_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    group = parser.add_argument_group(
        "inputs", "Without --input, all inputs are random, and a dynamic axis has size 1."
    )
    group.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="an .npz file of named arrays, an .npy or .pb file for one input, or a folder of "
        "ONNX's test data",
    )
    group.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="[NAME=]1,3,224,224",
        help="make an input random, with this shape",
    )
    group.add_argument(
        "--dim",
        action="append",
        default=[],
        metavar="AXIS=SIZE",
        help="the size of a named dynamic axis in random inputs",
    )
    group.add_argument("--seed", type=at_least(0), default=0, help="default: 0")
    return parser


def _parser() -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = _Parser(
        prog="infini", description="Runs ONNX models and language models."
    )
    parser.add_argument("--version", action="version", version=f"infini {infini.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    model, inputs = _model_options(), _input_options()

    run = subparsers.add_parser("run", parents=[model, inputs], help="run a model once")
    run.add_argument("-o", "--output", metavar="FILE.npz", help="save the outputs")
    run.add_argument("--explain", action="store_true", help="list the steps that ran, with times")
    run.set_defaults(command=commands.run)

    text = subparsers.add_parser("generate", help="generate text from a language model")
    text_options.add_for_generate(text)
    text.set_defaults(command=generate.generate)

    conversation = subparsers.add_parser("chat", help="talk with a language model")
    text_options.add_for_chat(conversation)
    conversation.set_defaults(command=chat.chat)

    server = subparsers.add_parser("serve", help="serve a language model with OpenAI's API")
    text_options.add_for_serve(server)
    server.set_defaults(command=serve.serve)

    inspect = subparsers.add_parser(
        "inspect", parents=[model], help="show a model's inputs, outputs and steps"
    )
    inspect.add_argument("--steps", action="store_true", help="list every step")
    inspect.set_defaults(command=commands.inspect)

    bench = subparsers.add_parser("bench", parents=[model, inputs], help="time a model")
    bench.add_argument("--vs", choices=["onnxruntime"], help="compare its speed with this baseline")
    bench.add_argument("--rounds", type=at_least(1), default=9, help="default: 9")
    bench.add_argument(
        "--tolerance",
        type=float,
        help="the relative L2 error allowed; default: 1e-3, or more with 16-bit floats, "
        "quantised values or a lower --precision",
    )
    bench.set_defaults(command=commands.bench)

    compare = subparsers.add_parser(
        "verify", parents=[model, inputs], help="find the first node whose result is wrong"
    )
    compare.add_argument(
        "--vs",
        choices=["reference", "onnxruntime"],
        help="default: the outputs in a folder of test data, or else reference, the unfused nodes "
        "on plain kernels that compute in 64 bits",
    )
    compare.add_argument(
        "--tolerance",
        type=float,
        help="the relative L2 error allowed; default: 1e-3, or more with 16-bit floats, "
        "quantised values or a lower --precision",
    )
    compare.set_defaults(command=verify.verify)

    timing = subparsers.add_parser("profile", parents=[model, inputs], help="time each step")
    timing.add_argument("--runs", type=at_least(1), default=5, help="default: 5")
    timing.add_argument("--top", type=at_least(1), metavar="N", help="list only the N slowest")
    timing.add_argument("--trace", metavar="FILE.json", help="save a trace for Perfetto")
    timing.set_defaults(command=profile.profile)

    devices = subparsers.add_parser("devices", help="list what is present, and why the rest is not")
    devices.add_argument(
        "-v", "--verbose", action="store_true", help="add libraries, search paths and capabilities"
    )
    devices.set_defaults(command=device_commands.devices)

    operators = subparsers.add_parser("operators", help="list how each device runs each operator")
    operators.set_defaults(command=device_commands.operators)

    check = subparsers.add_parser("check", help="test a device's runtime and every operator on it")
    check.add_argument(
        "device", type=terminal.escaped, metavar="DEVICE", help='such as "cpu" or "kunlun:1"'
    )
    check.set_defaults(command=device_commands.check)
    return parser


def _prepare_streams() -> None:
    """A closed stream becomes /dev/null, so that no file that is opened later takes its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 - for the whole process
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Its encoding may lack a character.


def _flush_or_discard(stream: TextIO) -> None:
    """Keeps the exit from failing to flush it again."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _describe(error: Exception) -> str:
    if isinstance(error, infini.Error | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"{type(error).__name__}: {error}; `python -X dev -m infini` shows where"


def _run(argv: Sequence[str] | None) -> None:
    try:
        arguments = _parser().parse_args(argv)
    except SystemExit:
        sys.stdout.flush()  # The help.
        raise
    arguments.command(arguments)
    sys.stdout.flush()


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status."""
    _prepare_streams()
    try:
        _run(argv)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        return 141
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        _flush_or_discard(sys.stdout)
        with contextlib.suppress(OSError):
            terminal.complain(_describe(error))
        return 1
    finally:
        _flush_or_discard(sys.stdout)
        _flush_or_discard(sys.stderr)
    return 0
