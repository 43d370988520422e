"""Times Infini against llama.cpp on SmolLM2, at 16, 8 and 4 bits."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.generation.checkpoints import CHECKPOINTS
from bench.generation.comparison import Measurement, Schedule, measurements_of
from bench.generation.engines import INFINI, Engine, infini_quantised
from bench.generation.tasks import Decoding, Task, Timing
from bench.generation.tools import FOLDER, cached, installed, run

CHECKPOINT = CHECKPOINTS["smollm2"]


def write_float32(path: Path) -> None:
    sources = map(CHECKPOINT.hub_file, ("config.json", "tokenizer.json", "model.safetensors"))
    writer = Path(__file__).with_name("write_gguf.py")
    run(sys.executable, writer, *sources, path, packages=installed("genai"))


@dataclass(frozen=True)
class Format:
    type: str
    #: Infini with as many bits.
    counterpart: Engine
    #: Otherwise llama-quantize leaves 8 bits to the embedding, which is also the LM head.
    is_pure: bool = False

    @property
    def name(self) -> str:
        return f"llama.cpp, {self.type}{' pure' if self.is_pure else ''}"

    def file(self, programs: Path) -> Path:
        source = cached(FOLDER / "gguf/F32.gguf", write_float32)
        quantize = [programs / "llama-quantize", *(["--pure"] if self.is_pure else []), source]
        target = source.with_stem(f"{self.type}{'-pure' if self.is_pure else ''}")
        return cached(target, lambda path: run(*quantize, path, self.type))


FORMATS = [
    Format("BF16", INFINI),
    Format("F16", INFINI),
    Format("Q8_0", infini_quantised("int8")),
    Format("Q4_0", infini_quantised("int4")),
    Format("Q4_0", infini_quantised("int4"), is_pure=True),
]


def time_file(programs: Path, path: Path, task: Task, threads: int) -> Timing:
    """The faster of llama-bench's rates with and without flash attention."""
    if isinstance(task, Decoding):
        sizes = ["--n-prompt", 0, "--n-depth", task.context, "--n-gen", task.steps]
    else:
        sizes = ["--n-prompt", task.length, "--n-gen", 0]
    options = ["--threads", threads, "--flash-attn", "0,1", "--repetitions", 1, "--output", "json"]
    tests = json.loads(run(programs / "llama-bench", "--model", path, *sizes, *options))
    return Timing(max(test["avg_ts"] for test in tests))


def compare(programs: Path, task: Task, schedule: Schedule) -> None:
    """`programs` is the folder of llama-bench and llama-quantize."""
    measurements: dict[str, Measurement] = {}
    for form in FORMATS:
        measurements |= measurements_of([form.counterpart], CHECKPOINT, task)
        measurements[form.name] = partial(time_file, programs, form.file(programs), task)
    schedule.print_header(f"Against llama.cpp: {task}")
    results = schedule.measure(measurements)
    for form in FORMATS:
        schedule.print_pair(CHECKPOINT.name, form.counterpart.name, form.name, results)
