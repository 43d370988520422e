"""The ways to run a decoder from Python: in Infini and in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import infini
import infini.generation.probe  # Loading would import it, and imports are not timed.
import numpy as np
import onnxruntime
from infini._baseline import Arrays, onnxruntime_session
from infini.generation.decoder import Decoder, load_decoder
from numpy.typing import NDArray

from bench.generation.checkpoints import Checkpoint

#: Appends tokens to a sequence. Returns rows of logits, the last of them for the next token.
Feed = Callable[[Sequence[int]], NDArray[Any]]
#: Starts a sequence that will hold at most so many tokens.
Start = Callable[[int], Feed]

PAST, PRESENT = "past_key_values.", "present."


@dataclass(frozen=True)
class Engine:
    name: str
    #: Takes the checkpoint and the number of threads.
    load: Callable[[Checkpoint, int], Start]


class Inputs:
    """Makes the inputs of a decoder, step by step."""

    def __init__(self, checkpoint: Checkpoint, names: Sequence[str]) -> None:
        self._heads = checkpoint.heads
        self._names = set(names)
        self._length = 0
        #: The input that each KV cache output is fed back to.
        self.ties = {name.replace(PAST, PRESENT): name for name in names if name.startswith(PAST)}

    def caches(self, length: int) -> Arrays:
        heads, size = self._heads
        return {past: np.zeros((1, heads, length, size), np.float32) for past in self.ties.values()}

    def step(self, ids: Sequence[int]) -> Arrays:
        """All inputs but the KV cache."""
        past, self._length = self._length, self._length + len(ids)
        inputs = {
            "input_ids": np.array([ids], np.int64),
            "attention_mask": np.ones((1, self._length), np.int64),
            "position_ids": np.arange(past, self._length)[np.newaxis],
        }
        return {name: value for name, value in inputs.items() if name in self._names}


def feeding_back(run: Callable[[Arrays], Mapping[str, Any]], inputs: Inputs) -> Feed:
    caches = inputs.caches(0)

    def feed(ids: Sequence[int]) -> NDArray[Any]:
        nonlocal caches
        outputs = run({**inputs.step(ids), **caches})
        caches = {past: outputs[present] for present, past in inputs.ties.items()}
        return np.asarray(outputs["logits"][0])

    return feed


def infini_with_state(checkpoint: Checkpoint, threads: int, weights: str | None = None) -> Start:
    """As `infini.generate` runs it."""
    model = load_decoder(checkpoint.onnx_file(), threads=threads, weights=weights)

    def start(capacity: int) -> Feed:
        decoder = Decoder(model)
        return lambda ids: decoder.feed(ids)[np.newaxis]

    return start


def infini_plain(checkpoint: Checkpoint, threads: int, weights: str | None = None) -> Start:
    model = infini.load(checkpoint.onnx_file(), threads=threads, weights=weights)
    names = [spec.name for spec in model.inputs]
    return lambda capacity: feeding_back(model.run, Inputs(checkpoint, names))


def onnxruntime_plain(checkpoint: Checkpoint, threads: int) -> Start:
    session = onnxruntime_session(checkpoint.onnx_file(), threads)
    names = [spec.name for spec in session.get_inputs()]
    outputs = [spec.name for spec in session.get_outputs()]

    def run(inputs: Arrays) -> Arrays:
        return dict(zip(outputs, session.run(outputs, inputs), strict=True))

    return lambda capacity: feeding_back(run, Inputs(checkpoint, names))


class BoundCaches:
    """A sequence as onnxruntime-genai runs it: a cache's input and output share one buffer."""

    def __init__(self, session: onnxruntime.InferenceSession, inputs: Inputs, size: int) -> None:
        self._session, self._inputs = session, inputs
        self._binding = session.io_binding()
        self._binding.bind_output("logits")
        self._buffers = inputs.caches(size)
        for present, past in inputs.ties.items():
            buffer = onnxruntime.OrtValue.ortvalue_from_numpy(self._buffers[past])
            self._binding.bind_ortvalue_input(past, buffer)
            self._binding.bind_ortvalue_output(present, buffer)

    def feed(self, ids: Sequence[int]) -> NDArray[Any]:
        step = self._inputs.step(ids)
        for name, value in step.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output("logits")  # Or it would keep the last step's shape.
        self._session.run_with_iobinding(self._binding)
        return np.asarray(self._binding.get_outputs()[0].numpy()[0])


def onnxruntime_in_place(checkpoint: Checkpoint, threads: int) -> Start:
    session = onnxruntime_session(checkpoint.onnx_file(), threads)
    names = [spec.name for spec in session.get_inputs()]
    return lambda capacity: BoundCaches(session, Inputs(checkpoint, names), capacity).feed


INFINI = Engine("Infini", infini_with_state)
INFINI_PLAIN = Engine("Infini, plain run", infini_plain)
ONNXRUNTIME = Engine("ONNX Runtime", onnxruntime_plain)
ONNXRUNTIME_IN_PLACE = Engine("ONNX Runtime, cache in place", onnxruntime_in_place)


def infini_quantised(weights: str) -> Engine:
    return Engine(f"Infini, {weights}", partial(infini_with_state, weights=weights))


def own_engines(checkpoint: Checkpoint) -> list[Engine]:
    return [INFINI, INFINI_PLAIN, *map(infini_quantised, checkpoint.quantised_weights)]


def baseline_engines(checkpoint: Checkpoint) -> list[Engine]:
    return [ONNXRUNTIME, ONNXRUNTIME_IN_PLACE] if checkpoint.is_from_genai else [ONNXRUNTIME]
