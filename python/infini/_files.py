"""Tells whether the files of a model still hold what they held when it was loaded."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass

from infini import _core


@dataclass(frozen=True)
class Stamp:
    """A file's status. Any write changes it, but so does a copy, a new link or a new mode."""

    path: str
    size: int
    inode: int
    modified_ns: int
    changed_ns: int


def stamps_of(model: _core.Model) -> tuple[Stamp, ...]:
    return tuple(Stamp(os.fsdecode(path), *status) for path, *status in model.files())


def _stamp_now(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp(path, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


def _digest(stamp: Stamp) -> bytes | None:
    """None unless the file has this stamp from the first byte to the last."""
    if _stamp_now(stamp.path) != stamp:
        return None
    digest = hashlib.sha256()
    try:
        with open(stamp.path, "rb") as file:
            while piece := file.read(2**20):
                digest.update(piece)
    except OSError:
        return None
    return digest.digest() if _stamp_now(stamp.path) == stamp else None


@dataclass(frozen=True)
class Fingerprint:
    """What a file held. A stamp would not do: a copy on another machine has a different one."""

    path: str
    digest: bytes

    @staticmethod
    def of(stamp: Stamp) -> Fingerprint | None:
        """None if the file no longer has this stamp."""
        digest = _digest(stamp)
        return None if digest is None else Fingerprint(stamp.path, digest)

    def stamp_if_unchanged(self) -> Stamp | None:
        """Returns the file's present stamp, or None if it may hold something else now."""
        now = _stamp_now(self.path)
        return now if now is not None and _digest(now) == self.digest else None
