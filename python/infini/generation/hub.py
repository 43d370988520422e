"""Files from the Hugging Face hub, or from its cache when the hub cannot be reached."""

from __future__ import annotations

import re
from pathlib import Path

from infini._core import ModelError
from infini.generation.extra import reason, require

_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")

#: How long the hub is waited for when there are cached files to use in its place.
_SECONDS_IF_CACHED = 5.0


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None and not text.endswith(
        (".onnx", ".gguf", ".safetensors")
    )


class Repository:
    """The main branch of a model. The hub's client raises many unrelated types of exception."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._client = client = require("huggingface_hub")
        self._snapshot = snapshot = self._cached_snapshot()
        #: Why only the cached files are listed. Empty if the hub answered.
        self.failure = ""
        timeout = client.constants.HF_HUB_ETAG_TIMEOUT if snapshot is None else _SECONDS_IF_CACHED
        try:
            # Unlike the client's listings of files, this call has a timeout and no retries.
            info = client.model_info(name, timeout=timeout)
            self._commit = info.sha
            self.files: list[str] = [file.rfilename for file in info.siblings]
        except Exception as error:
            self.failure = reason(error)
            if snapshot is None:
                raise ModelError(
                    f'"{name}" is not a folder, and the Hugging Face hub did not give a model '
                    f"of that name ({self.failure})"
                ) from None
            paths = (path for path in snapshot.rglob("*") if not path.is_dir())
            self.files = [path.relative_to(snapshot).as_posix() for path in paths]

    def fetch(self, file: str) -> Path:
        """Returns the cached copy of one of `files`. A download shows a progress bar."""
        if self._snapshot is not None:
            cached = self._snapshot / file
            if self.failure or (self._snapshot.name == self._commit and cached.is_file()):
                return cached
        try:
            return Path(self._client.hf_hub_download(self._name, file))
        except Exception as error:
            raise ModelError(
                f'cannot download "{file}" of "{self._name}": {reason(error)}'
            ) from error

    def _cached_snapshot(self) -> Path | None:
        try:
            # With no pattern allowed, the client accepts a snapshot that lacks some files.
            return Path(
                self._client.snapshot_download(self._name, local_files_only=True, allow_patterns=[])
            )
        except Exception:
            return None
