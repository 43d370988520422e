"""The thread that computes all answers, and hands their progress to the event loop."""

from __future__ import annotations

import asyncio
import queue
import threading
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from infini.generation.answer import Answer
from infini.generation.backend import Backend
from infini.generation.logprobs import TokenLogprob
from infini.generation.tools import ToolCall
from infini.serving.metrics import Metrics


@dataclass(frozen=True)
class Update:
    """What one of a request's answers has gained."""

    index: int
    text: str
    logprobs: Sequence[TokenLogprob]
    #: By their place among the answer's calls.
    tool_calls: dict[int, ToolCall]
    is_last: bool


class Job:
    """The answers to one request. A client that reads slowly holds only their text."""

    def __init__(self, answers: Sequence[Answer], streams: bool) -> None:
        self.answers, self.streams = answers, streams
        self._loop = asyncio.get_running_loop()
        self._updates: asyncio.Queue[Update] = asyncio.Queue()

    def cancel(self) -> None:
        for answer in self.answers:
            answer.cancel()

    def post(self, update: Update) -> None:
        self._loop.call_soon_threadsafe(self._updates.put_nowait, update)

    async def updates(self) -> AsyncIterator[Update]:
        """Without streaming, there is one for each answer."""
        remaining = len(self.answers)
        while remaining:
            update = await self._updates.get()
            remaining -= update.is_last
            yield update


class _Reader:
    def __init__(self, job: Job, index: int, metrics: Metrics) -> None:
        self._job, self._index, self._metrics = job, index, metrics
        self.answer = job.answers[index]
        self._arrival: float | None = time.monotonic()
        self._pieces: list[str] = []
        self._logprobs = self._calls = 0

    def read(self) -> bool:
        """Returns whether there is more to come."""
        answer, is_last = self.answer, self.answer.is_done
        if self._arrival is not None and answer.choices > 0:
            self._metrics.first_token_seconds.observe(time.monotonic() - self._arrival)
            self._arrival = None
        while answer.pieces:
            self._pieces.append(answer.pieces.popleft())
        has_news = bool(self._pieces) or len(answer.tool_calls) > self._calls
        if is_last:
            self._metrics.count(answer)
        if is_last or (has_news and self._job.streams):
            calls = dict(enumerate(answer.tool_calls[self._calls :], self._calls))
            logprobs = answer.logprobs[self._logprobs :]
            self._job.post(Update(self._index, "".join(self._pieces), logprobs, calls, is_last))
            self._pieces.clear()
            self._logprobs, self._calls = len(answer.logprobs), len(answer.tool_calls)
        return not is_last


class Worker:
    def __init__(self, backend: Backend, metrics: Metrics) -> None:
        self._backend, self._metrics = backend, metrics
        self._jobs: queue.SimpleQueue[list[_Reader] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="infini-steps", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def submit(self, job: Job) -> None:
        self._jobs.put([_Reader(job, index, self._metrics) for index in range(len(job.answers))])

    def stop(self) -> None:
        """Waits for the step in progress."""
        self._jobs.put(None)
        self._thread.join()

    def _run(self) -> None:
        readers: list[_Reader] = []
        while True:
            while not readers or not self._jobs.empty():
                if (arrivals := self._jobs.get()) is None:
                    return
                readers += arrivals
            self._step([reader.answer for reader in readers])
            ended = [reader.answer for reader in readers if not reader.read()]
            if ended:
                self._backend.step(ended)  # One that was cancelled just now still holds its cache.
                readers = [reader for reader in readers if reader.answer not in ended]

    def _step(self, answers: Sequence[Answer]) -> None:
        try:
            self._backend.step(answers)
        except Exception as error:  # Such as MemoryError. No client may be left waiting.
            for answer in answers:
                answer.fail(error)
