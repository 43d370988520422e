"""Mixed, cancelled and bad requests for minutes, on a cache that is too small for them all."""

from __future__ import annotations

import itertools
import json
import random
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from bench.checkpoints.files import GgufFile
from bench.checkpoints.servers import CHAT, NO_STOP, Server, infini_serve
from bench.checkpoints.serving import asking
from bench.harness.report import print_header, print_row

CLIENTS = 12
WORDS = ["tide", "moon", "coast", "river", "stone", "lamp", "bread", "winter"]
SCHEMA = {"type": "array", "items": {"type": "boolean"}, "minItems": 3, "maxItems": 3}


def question(rng: random.Random, tokens: int) -> dict[str, object]:
    text = " ".join(rng.choices(WORDS, k=rng.choice([3, 30, rng.randint(1, 600)])))
    sampling = {"temperature": rng.choice([0, 0.8]), "top_p": 0.9}
    return asking([{"role": "user", "content": text}], tokens) | sampling


def whole(server: Server, rng: random.Random) -> bool:
    tokens = rng.randint(1, 100)
    status, reply = server.call(CHAT, question(rng, tokens) | {"logprobs": rng.random() < 0.3})
    return status == 200 and json.loads(reply)["usage"]["completion_tokens"] == tokens


def streamed(server: Server, rng: random.Random) -> bool:
    *_, last = server.deltas(question(rng, rng.randint(1, 100)))
    return bool(last["finish_reason"] == "length")


def with_schema(server: Server, rng: random.Random) -> bool:
    form = {"type": "json_schema", "json_schema": {"name": "flags", "schema": SCHEMA}}
    _, reply = server.call(CHAT, question(rng, 100) | {"response_format": form})
    return len(json.loads(json.loads(reply)["choices"][0]["message"]["content"])) == 3


def cancelled(server: Server, rng: random.Random) -> bool:
    body = question(rng, 1000) | {"logit_bias": NO_STOP}
    if rng.random() < 0.5:
        return len([*itertools.islice(server.deltas(body), 3)]) == 3
    with server.send(CHAT, body):
        time.sleep(rng.random() / 5)
    return True


def bad(server: Server, rng: random.Random) -> bool:
    body, status = rng.choice(
        [
            (b'{"messages": [', 400),
            (question(rng, 1) | {"model": "other"}, 404),
            (asking([{"role": "user", "content": "tide " * 20_000}], 1), 400),
            (b" " * 300_000, 413),
        ]
    )
    return server.call(CHAT, body)[0] == status


KINDS: list[Callable[[Server, random.Random], bool]] = [
    whole,
    streamed,
    with_schema,
    cancelled,
    bad,
]


def client(server: Server, seed: int, deadline: float) -> Counter[tuple[str, bool]]:
    rng, counts = random.Random(seed), Counter[tuple[str, bool]]()
    while time.monotonic() < deadline:
        kind = rng.choice(KINDS)
        counts[kind.__name__, kind(server, rng)] += 1
    return counts


def check(file: GgufFile, minutes: int) -> bool:
    """Returns whether no answer was lost, and the cache ended empty."""
    print_header(["Minute"], ["Resident, MB"], f"{CLIENTS} clients on {file}")
    with (
        infini_serve(file.path, 2, "--cache-size=48M", "--max-body=256K") as server,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        deadline = time.monotonic() + 60 * minutes
        clients = [pool.submit(client, server, seed, deadline) for seed in range(CLIENTS)]
        for minute in range(1, minutes + 1):
            time.sleep(60)
            print_row([str(minute), f"{server.megabytes('VmRSS'):.0f}"])
        counts = sum((each.result() for each in clients), Counter[tuple[str, bool]]())
        time.sleep(2)
        metrics = server.call("/metrics")[1].decode().splitlines()
    print_header(["Requests"], ["Right", "Wrong"], "Their ends")
    for name in (kind.__name__ for kind in KINDS):
        print_row([name, str(counts[name, True]), str(counts[name, False])])
    print(*(line for line in metrics if line.startswith(("infini_kv", "infini_pre"))), sep="\n")
    return all(is_right for _, is_right in counts) and "infini_kv_cache_usage_ratio 0.0" in metrics
