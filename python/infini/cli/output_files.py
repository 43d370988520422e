"""The one way in which the command writes a file."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from infini import InputError

Writer = Callable[[BinaryIO], object]

_STANDARD_OUTPUT = 1
# The folder is read-only, a new file cannot get the owner, or the file is mounted by itself.
_NOT_REPLACEABLE = (
    errno.EACCES,
    errno.EROFS,
    errno.EPERM,
    errno.EINVAL,
    errno.ENOTSUP,
    errno.EBUSY,
)


class OutputFile:
    """A path that is checked before the work, and written after it."""

    def __init__(self, path: str, suffix: str, sources: Iterable[str]) -> None:
        """`suffix` is required of a regular file, which must be none of `sources`."""
        self.path = path
        with self._explained():
            self._status = _status_of(path)
            self._descriptor = _descriptor_named(path) if self._status else None
            if self._status and stat.S_ISDIR(self._status.st_mode):
                raise OSError(errno.EISDIR, "it is a folder")
            if not self._is_stream():
                self._check_file(suffix)
            if any(os.path.isfile(source) and self._is(os.stat(source)) for source in sources):
                raise InputError(f'the output "{path}" is also an input; choose another name')

    def is_terminal(self) -> bool:
        if self._status is None or not stat.S_ISCHR(self._status.st_mode):
            return False
        with self._explained(), self._open_stream() as stream:
            return stream.isatty()

    @contextlib.contextmanager
    def holding_the_report(self) -> Iterator[None]:
        """Delays what is printed, so that a reader who leaves early does not cost the file.

        The report goes to standard error if the file is the standard output.
        """
        is_standard_output = self._is_stream() and self._is(os.fstat(_STANDARD_OUTPUT))
        target = sys.stderr if is_standard_output else sys.stdout
        report = io.StringIO()
        try:
            with contextlib.redirect_stdout(report):
                yield
        except BaseException:
            with contextlib.suppress(OSError):  # The first failure is the one to tell.
                target.write(report.getvalue())
            raise
        target.write(report.getvalue())

    def save(self, write: Writer) -> None:
        """An existing file keeps its mode, owner and links, and its content if this fails."""
        with self._explained():
            if self._is_stream():
                content = _in_memory(write)
                with self._open_stream() as stream:
                    stream.write(content)
            else:
                _save_file(os.path.realpath(self.path), write)

    def _is(self, other: os.stat_result) -> bool:
        return self._status is not None and os.path.samestat(self._status, other)

    def _is_stream(self) -> bool:
        """A device, a pipe, or a file that the shell has opened and may be appending to."""
        if self._status is None:
            return False
        return self._descriptor is not None or not stat.S_ISREG(self._status.st_mode)

    def _open_stream(self) -> BinaryIO:
        return open(self.path if self._descriptor is None else os.dup(self._descriptor), "wb")

    def _check_file(self, suffix: str) -> None:
        if not self.path.lower().endswith(suffix):
            raise InputError(f'the output "{self.path}" must end in {suffix}')
        folder = os.path.dirname(os.path.realpath(self.path))
        if not os.path.isdir(folder):
            raise OSError(errno.ENOENT, "its folder does not exist")
        if not os.access(self.path if self._status else folder, os.W_OK):
            raise OSError(errno.EACCES, f"{'it' if self._status else 'its folder'} is read-only")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f'cannot write "{self.path}": {error.strerror}') from None


def _status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _descriptor_named(path: str) -> int | None:
    """The number behind a path such as /dev/stdout or /dev/fd/3. The path must exist."""
    folder, name = os.path.split(path)
    if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
        return int(name)
    if os.path.islink(path):
        return _descriptor_named(os.path.join(folder, os.readlink(path)))
    return None


def _in_memory(write: Writer) -> memoryview:
    content = io.BytesIO()
    write(content)
    return content.getbuffer()


def _save_file(path: str, write: Writer) -> None:
    old = _status_of(path)
    if old is not None and old.st_nlink > 1:
        _overwrite(path, write)
        return
    try:
        _replace(path, old, write)
    except OSError as error:
        if old is None or error.errno not in _NOT_REPLACEABLE:
            raise
        _overwrite(path, write)


def _replace(path: str, old: os.stat_result | None, write: Writer) -> None:
    """Renames a complete file into place."""
    partial = os.path.join(os.path.dirname(path), f".infini-{secrets.token_hex(8)}")
    mode = 0o666 if old is None else 0o600
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if old is not None:
                os.chown(partial, old.st_uid, old.st_gid)
                shutil.copystat(path, partial)
            write(file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        if os.path.lexists(partial):
            os.unlink(partial)


def _overwrite(path: str, write: Writer) -> None:
    """For a file that must stay the same one. It grows first, so a full disk spoils nothing."""
    content = _in_memory(write)
    with open(os.open(path, os.O_WRONLY), "wb", buffering=0) as file:
        old_size = file.seek(0, os.SEEK_END)
        try:
            _write_all(file, content[old_size:])
        except BaseException:
            file.truncate(old_size)
            raise
        file.seek(0)
        _write_all(file, content[:old_size])
        file.truncate(len(content))


def _write_all(file: io.FileIO, content: memoryview) -> None:
    while content:
        content = content[file.write(content) :]
