"""Continuous batching: each step feeds whatever the answers in progress need next."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from infini.generation.answer import Answer
from infini.generation.architectures.decoder_network import BLOCK_SIZE
from infini.generation.blocks import BlockPool, digest_of
from infini.generation.paged_model import EMPTY_STATE, Chunk, PagedModel

#: The most tokens in a step. A longer prompt takes several, so that others go on decoding.
STEP_TOKENS = 512


@dataclass(eq=False)
class _Sequence:
    answer: Answer
    #: The place of its recurrent state. Only a sequence that has one holds any of the cache.
    state: int | None = None
    blocks: list[int] = field(default_factory=list)
    digests: list[bytes] = field(default_factory=list)  # Of its full blocks.
    computed: int = 0
    #: It was in a step that failed, so it goes alone until the fault is found.
    is_suspect: bool = False

    def digest_of_next_block(self) -> bytes:
        first = len(self.digests) * BLOCK_SIZE
        previous = self.digests[-1] if self.digests else b""
        return digest_of(previous, self.answer.sequence[first : first + BLOCK_SIZE])


class Scheduler:
    """Serves answers in the order of their arrival, for any number of threads.

    When the cache is full, a new answer waits. One that grows takes the blocks of a later or an
    unread one, which is computed again afterwards.
    """

    def __init__(self, model: PagedModel, step_tokens: int = STEP_TOKENS) -> None:
        self._model, self._step_tokens = model, step_tokens
        self.model, self.states, self.vocabulary = model.model, model.states, model.vocabulary
        self.context_length: int | None = model.context_length
        self.max_sequences = model.max_sequences
        self.preemptions = 0
        self._pool = BlockPool(model.block_count)
        self._states = [*range(model.max_sequences, EMPTY_STATE, -1)]
        self._sequences: dict[Answer, _Sequence] = {}
        self._arrivals: deque[Answer] = deque()
        self._lock = threading.Lock()

    @property
    def cache_usage(self) -> float:
        """The share of the blocks that answers in progress hold."""
        return 1 - self._pool.available / self._pool.count

    def step(self, answers: Sequence[Answer]) -> None:
        """Does one step for these answers and all earlier ones, unless each can be read."""
        self._arrivals.extend(answers)  # Before the lock, so that they join the very next step.
        with self._lock:
            while self._arrivals:
                answer = self._arrivals.popleft()
                if answer not in self._sequences:
                    self._sequences[answer] = _Sequence(answer)
            self._drop_finished()
            if not all(answer.is_readable for answer in answers):
                self._run(self._choose())
                self._drop_finished()

    def _drop_finished(self) -> None:
        for answer in [answer for answer in self._sequences if answer.is_done]:
            self._release(self._sequences.pop(answer))

    def _choose(self) -> dict[_Sequence, Chunk]:
        batch: dict[_Sequence, Chunk] = {}
        ready = [each for each in self._sequences.values() if not each.answer.is_paused]
        suspects = [each for each in ready if each.is_suspect]
        room, is_blocked = self._step_tokens, False
        for sequence in suspects[:1] or ready:
            if room == 0:
                break
            if sequence.state is None:
                # A later one must not take the room that this one waits for.
                is_blocked = is_blocked or not self._admit(sequence, batch)
            if sequence.state is None or not self._reserve(sequence, batch):
                continue
            tokens = sequence.answer.sequence[sequence.computed : sequence.computed + room]
            is_last = sequence.computed + len(tokens) == len(sequence.answer.sequence)
            draw = sequence.answer.draw() if is_last and self._model.samples else None
            batch[sequence] = Chunk(
                tokens,
                sequence.computed,
                sequence.blocks,
                sequence.state,
                is_last,
                draw,
                sequence.answer.has_logprobs,
            )
            room -= len(tokens)
        return batch

    def _admit(self, sequence: _Sequence, batch: dict[_Sequence, Chunk]) -> bool:
        while not self._states:
            if not self._preempt_for(sequence, batch):
                return False
        sequence.state = self._states.pop()
        # The last token is always fed, for its logits. No block holds a recurrent state.
        reusable = (
            0 if self._model.is_recurrent else (len(sequence.answer.sequence) - 1) // BLOCK_SIZE
        )
        while len(sequence.blocks) < reusable:
            digest = sequence.digest_of_next_block()
            if (block := self._pool.share(digest)) is None:
                break
            sequence.blocks.append(block)
            sequence.digests.append(digest)
        sequence.computed = len(sequence.blocks) * BLOCK_SIZE
        # It leaves a block for each of the others, or the next steps would turn it out again.
        if not self._reserve(sequence, batch, spare=len(batch)):
            return False
        sequence.answer.note_reused(sequence.computed)
        return True

    def _reserve(self, sequence: _Sequence, batch: dict[_Sequence, Chunk], spare: int = 0) -> bool:
        """Gives it blocks for all its tokens, or else takes back those that it has."""
        needed = -(-len(sequence.answer.sequence) // BLOCK_SIZE) - len(sequence.blocks)
        while self._pool.available < needed + spare:
            if not self._preempt_for(sequence, batch):
                self.preemptions += spare == 0 and len(batch) > 0
                self._release(sequence)
                return False
        sequence.blocks += [self._pool.take() for _ in range(needed)]
        return True

    def _preempt_for(self, sequence: _Sequence, batch: dict[_Sequence, Chunk]) -> bool:
        everyone = [*self._sequences.values()]
        later = everyone[everyone.index(sequence) + 1 :]
        unread = [each for each in everyone if each.answer.is_paused]
        for victim in [*unread, *reversed(everyone if sequence.is_suspect else later)]:
            if victim.state is not None and victim is not sequence and victim not in batch:
                self._release(victim)
                self.preemptions += 1
                return True
        return False

    def _release(self, sequence: _Sequence) -> None:
        self._pool.release(reversed(sequence.blocks))
        if sequence.state is not None:
            self._states.append(sequence.state)
        sequence.state, sequence.blocks, sequence.digests, sequence.computed = None, [], [], 0

    def _run(self, batch: dict[_Sequence, Chunk]) -> None:
        if not batch:
            return
        start = time.perf_counter()
        try:
            rows = iter(self._model.run([*batch.values()]))
            seconds = time.perf_counter() - start
            for sequence, chunk in [*batch.items()]:
                self._advance(sequence, chunk)
                logits, token = next(rows) if chunk.wants_logits else (None, None)
                sequence.answer.take(logits, seconds, token)
                del batch[sequence]
        except Exception as error:
            for sequence in batch:
                sequence.is_suspect = True
            if len(batch) == 1:
                next(iter(batch)).answer.fail(error)
        finally:
            # After a failure or an interrupt, their recurrent states may be half updated.
            for sequence in batch:
                self._release(sequence)

    def _advance(self, sequence: _Sequence, chunk: Chunk) -> None:
        sequence.computed += len(chunk.tokens)
        sequence.is_suspect = sequence.is_suspect and not chunk.wants_logits
        while (
            not self._model.is_recurrent and len(sequence.digests) < sequence.computed // BLOCK_SIZE
        ):
            digest = sequence.digest_of_next_block()
            self._pool.publish(sequence.blocks[len(sequence.digests)], digest)
            sequence.digests.append(digest)
