"""Hands out the blocks of a KV cache, and finds those that already hold a prompt's start."""

from __future__ import annotations

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Iterable, Sequence


def digest_of(previous: bytes, tokens: Sequence[int]) -> bytes:
    """Stands for a block's tokens and all before them. No user can forge another's."""
    return hashlib.sha256(previous + array("q", tokens).tobytes()).digest()


class BlockPool:
    """A full block that nobody uses keeps its contents, until it is the oldest and is needed."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._users: dict[int, int] = {}
        self._untouched = 0  # The blocks from here on have never been written, and take no memory.
        self._empty: list[int] = []
        self._idle: OrderedDict[int, None] = OrderedDict()
        self._blocks: dict[bytes, int] = {}
        self._digests: dict[int, bytes] = {}

    @property
    def available(self) -> int:
        return self.count - len(self._users)

    def take(self) -> int:
        """One must be available."""
        if self._empty:
            block = self._empty.pop()
        elif self._untouched < self.count:
            block, self._untouched = self._untouched, self._untouched + 1
        else:
            block, _ = self._idle.popitem(last=False)
            del self._blocks[self._digests.pop(block)]
        self._users[block] = 1
        return block

    def share(self, digest: bytes) -> int | None:
        """Takes the block with these contents, if there is one."""
        block = self._blocks.get(digest)
        if block is not None:
            self._idle.pop(block, None)
            self._users[block] = self._users.get(block, 0) + 1
        return block

    def publish(self, block: int, digest: bytes) -> None:
        """For a block that has become full, and will not be written again."""
        if self._blocks.setdefault(digest, block) == block:
            self._digests[block] = digest

    def release(self, blocks: Iterable[int]) -> None:
        """The first of them is the first to lose its contents."""
        for block in blocks:
            self._users[block] -= 1
            if self._users[block] > 0:
                continue
            del self._users[block]
            if block in self._digests:
                self._idle[block] = None
            else:
                self._empty.append(block)
