"""Files from the Hugging Face hub, or from its cache when the hub cannot be reached."""

from __future__ import annotations

import re
from pathlib import Path

from infini._core import Error
from infini._generation.extra import require

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None and not text.endswith(".onnx")


def _reason(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


class Repository:
    """The main branch of a model. The hub's client raises many unrelated types of exception."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._client = require("huggingface_hub")
        self._snapshot: Path | None = None
        #: Why only the cached files are listed. Empty if the hub answered.
        self.failure = ""
        try:
            self.files: list[str] = list(self._client.list_repo_files(name))
        except Exception as error:
            self.failure = _reason(error)
            self._snapshot = snapshot = self._cached_snapshot()
            paths = (path for path in snapshot.rglob("*") if path.is_file())
            self.files = [path.relative_to(snapshot).as_posix() for path in paths]

    def fetch(self, file: str) -> Path:
        """Returns the cached copy of one of `files`. A download shows a progress bar."""
        if self._snapshot is not None:
            return self._snapshot / file
        try:
            return Path(self._client.hf_hub_download(self._name, file))
        except Exception as error:
            raise Error(f'cannot download "{file}" of "{self._name}": {_reason(error)}') from error

    def _cached_snapshot(self) -> Path:
        try:
            # With no pattern allowed, the client accepts a snapshot that lacks some files.
            return Path(
                self._client.snapshot_download(self._name, local_files_only=True, allow_patterns=[])
            )
        except Exception:
            raise Error(
                f'"{self._name}" is not a folder, and the Hugging Face hub did not give a model '
                f"of that name ({self.failure})"
            ) from None
