"""What `infini serve` does."""

from __future__ import annotations

import argparse
import ipaddress
import os
import socket
import sys

from infini._core import InputError
from infini.cli import terminal, text_models
from infini.generation.api import TextModel
from infini.generation.backend import LoadOptions
from infini.generation.checkpoint import find_checkpoint
from infini.generation.encoder import TextEncoder, is_encoder
from infini.generation.extra import require
from infini.generation.settings import read_settings
from infini.generation.tokenizer import Tokenizer

#: How long the answers in progress may go on after Ctrl-C or SIGTERM.
_GRACE_SECONDS = 10


def serve(arguments: argparse.Namespace) -> None:
    uvicorn = require("uvicorn", "serve")
    for package in ("starlette", "pydantic", "prometheus_client"):
        require(package, "serve")
    from infini.serving.access import Access  # noqa: PLC0415 - they import those packages
    from infini.serving.app import Capacity, Service  # noqa: PLC0415

    options = text_models.load_options(arguments)
    if text_models.is_follower(options):
        text_models.follow(_load(arguments, options))
        return
    key = os.environ.get("INFINI_API_KEY") if arguments.api_key is None else arguments.api_key
    if key is not None and not key.strip():
        raise InputError("the API key is empty")
    access = Access(
        key and key.strip(), arguments.allow_origin, [arguments.host, *arguments.allow_host]
    )
    with _bind(arguments.host, arguments.port, key is not None or arguments.no_api_key) as listener:
        capacity = Capacity(arguments.max_sequences + arguments.max_queue, arguments.max_body)
        name = arguments.name or arguments.model
        service = Service(_load(arguments, options), name, capacity)

        async def stop_if_broken() -> None:
            """No later request could be answered."""
            server.should_exit |= options.group is not None and options.group._core.is_broken()

        config = uvicorn.Config(
            service.app(access),
            log_level="warning",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_GRACE_SECONDS,
            callback_notify=stop_if_broken,
            timeout_notify=0,
        )
        listener.listen(config.backlog)
        host, port = listener.getsockname()[:2]
        address = f"[{host}]" if ":" in host else host
        print(f"serving {terminal.escaped(name)} at http://{address}:{port}/v1", file=sys.stderr)
        server = uvicorn.Server(config)
        try:
            server.run([listener])
        finally:
            service.stop()
    if options.group is not None and options.group._core.is_broken():
        options.group.barrier()  # It raises the cause.


def _bind(host: str, port: int, may_be_public: bool) -> socket.socket:
    """Before the model is loaded, so that a bad address fails at once."""
    try:
        *kind, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not may_be_public and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(
                f"other machines can reach {host}; set INFINI_API_KEY or --api-key, or pass "
                "--no-api-key to let anyone use the model"
            )
        listener = socket.socket(*kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def _load(arguments: argparse.Namespace, options: LoadOptions) -> TextModel | TextEncoder:
    text_models.import_transformers()
    checkpoint = find_checkpoint(arguments.model, arguments.file)
    settings = read_settings(checkpoint)
    if is_encoder(settings):
        return TextEncoder(checkpoint, settings, options)
    return TextModel(checkpoint, settings, Tokenizer(settings), options)
