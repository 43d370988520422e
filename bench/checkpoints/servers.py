"""Starts `infini serve` and llama-server, and calls them as one light client."""

from __future__ import annotations

import contextlib
import http.client
import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.checkpoints.llama_build import native_programs

CLIENTS = 8
CHAT = "/v1/chat/completions"
#: SmolLM2's stop tokens, so that an answer has the length that was asked for.
NO_STOP = {"0": -100, "2": -100}


@dataclass(frozen=True)
class Server:
    port: int
    process: subprocess.Popen[bytes]

    @contextlib.contextmanager
    def send(self, path: str, body: object = None) -> Iterator[http.client.HTTPConnection]:
        """The body is JSON, unless it is bytes. Leaving closes the connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.closing(connection):
            connection.request("GET" if body is None else "POST", path, content)
            yield connection

    def call(self, path: str, body: object = None) -> tuple[int, bytes]:
        with self.send(path, body) as connection:
            response = connection.getresponse()
            return response.status, response.read()

    def deltas(self, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The choices of a streamed chat."""
        with self.send(CHAT, body | {"stream": True}) as connection:
            for line in connection.getresponse():
                if line.startswith(b"data: {"):
                    yield from json.loads(line.removeprefix(b"data: "))["choices"]

    def megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", status)
        return int(kilobytes) / 1024


@contextlib.contextmanager
def running(*command: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        server = Server(port, process)
        try:
            while not _is_up(server):
                if process.poll() is not None:
                    sys.exit(f"This failed: {' '.join(words)}")
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()


def _is_up(server: Server) -> bool:
    try:
        return server.call("/health")[0] == 200
    except OSError:
        return False


def infini_serve(path: Path, threads: int, *options: str) -> Any:
    return running(sys.executable, "-m", "infini", "serve", path, "--threads", threads, *options)


def llama_server(path: Path, threads: int) -> Any:
    options = ["--threads", threads, "--parallel", CLIENTS, "--ctx-size", 16384]
    return running(native_programs() / "llama-server", "--model", path, *options)
