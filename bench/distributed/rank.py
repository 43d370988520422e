"""One rank's side: it loads a model, times it, and rank 0 saves the results."""

from __future__ import annotations

import re
import statistics
import sys
from pathlib import Path
from typing import Any

import infini
import numpy as np
from infini._timing import timed
from infini.cli.text_models import import_transformers

from bench.harness.processes import resident_megabytes

PROMPT = "Write a story about a lighthouse keeper."
RUNS = 15


def megabytes_so_far() -> np.ndarray[Any, Any]:
    """Resident, and read from files."""
    (read,) = re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())
    return np.array([resident_megabytes("VmRSS"), int(read) / 2**20])


def run_encoder(path: str, inputs: str, **options: Any) -> dict[str, Any]:
    arrays, before = dict(np.load(inputs)), megabytes_so_far()
    model = infini.load(path, **options)
    megabytes = megabytes_so_far() - before
    times = [timed(lambda: model.run(arrays))[0] for _ in range(RUNS)]
    (output,) = model.run(arrays).values()
    return {
        "model": model,
        "output": output,
        "seconds": statistics.median(times),
        "megabytes": megabytes,
    }


def run_decoder(path: str, **options: Any) -> dict[str, Any] | None:
    import_transformers()
    before = megabytes_so_far()
    model = infini.load_text_model(path, **options)
    megabytes = megabytes_so_far() - before
    if options["group"].rank > 0:
        model.follow()
        return None
    for _ in range(2):
        answer = infini.generate(model, PROMPT, max_tokens=64, temperature=0, logprobs=0)
        "".join(answer)
    output = [(each.token, each.logprob) for each in answer.logprobs]
    return {
        "model": model.model,
        "output": output,
        "seconds": 1 / answer.tokens_per_second,
        "megabytes": megabytes,
    }


def main(results: str, threads: str, *model: str) -> None:
    group = infini.distributed.init()
    found = (run_encoder if len(model) == 2 else run_decoder)(
        *model, threads=int(threads), group=group
    )
    if group.rank == 0 and found is not None:
        exchanges = [step.op for step in found.pop("model").steps()].count("all_reduce")
        np.savez(results, exchanges=exchanges, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
