"""`infini serve` against llama-server: one client, eight, and a later turn of a conversation."""

from __future__ import annotations

import json
import statistics
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from infini import _timing

from bench.checkpoints.files import GgufFile
from bench.checkpoints.servers import CHAT, CLIENTS, NO_STOP, Server, infini_serve, llama_server
from bench.harness.report import print_header, print_row

ANSWER, TURNS, TURN_ANSWER = 128, 5, 32
TURN = "Tell me more about how the tides come about, and why they differ from coast to coast. " * 2


def asking(messages: list[dict[str, str]], tokens: int) -> dict[str, Any]:
    return {"messages": messages, "max_tokens": tokens, "temperature": 0, "logit_bias": NO_STOP}


def new_message(text: str) -> dict[str, str]:
    """No cache can hold it."""
    return {"role": "user", "content": f"{uuid.uuid4().int % 10**6} {text}"}


def tokens_per_second(server: Server, clients: int) -> float:
    """Prefill, sampling and HTTP count."""

    def ask(_: int) -> int:
        _, reply = server.call(CHAT, asking([new_message("Write a story.")], ANSWER))
        return int(json.loads(reply)["usage"]["completion_tokens"])

    with ThreadPoolExecutor(clients) as pool:
        seconds, tokens = _timing.timed(lambda: sum(pool.map(ask, range(clients))))
    return float(tokens / seconds)


def last_turn_milliseconds(server: Server) -> float:
    """To the first text of the answer."""
    messages = []
    for _ in range(TURNS):
        messages.append(new_message(TURN))
        start, pieces = time.perf_counter(), []
        for choice in server.deltas(asking(messages, TURN_ANSWER)):
            if text := choice["delta"].get("content"):
                pieces.append((time.perf_counter() - start, text))
        messages.append({"role": "assistant", "content": "".join(text for _, text in pieces)})
    return pieces[0][0] * 1e3


def measure(server: Server) -> list[float]:
    rates = [tokens_per_second(server, clients) for clients in (1, CLIENTS)]
    return [*rates, rates[1] / rates[0], last_turn_milliseconds(server)]


def compare(files: Sequence[GgufFile], thread_counts: Sequence[int], rounds: int) -> None:
    figures = ["Threads", "1 client", f"{CLIENTS} clients", "Gain", f"Turn {TURNS}, ms", "Peak, MB"]
    print_header(["File", "Server"], figures, f"Tokens per second, for answers of {ANSWER}")
    for file in files:
        for threads in thread_counts:
            with infini_serve(file.path, threads) as own, llama_server(file.path, threads) as other:
                servers = {"Infini": own, "llama-server": other}
                results = _timing.interleave(
                    [partial(measure, each) for each in servers.values()], rounds
                )
                for (name, server), samples in zip(servers.items(), results, strict=True):
                    one, many, gain, wait = map(statistics.median, zip(*samples, strict=True))
                    cells = [f"{one:.0f}", f"{many:.0f}", f"{gain:.1f}", f"{wait:.0f}"]
                    print_row(
                        [str(file), name, str(threads), *cells, f"{server.megabytes('VmHWM'):.0f}"]
                    )
