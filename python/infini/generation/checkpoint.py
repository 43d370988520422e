"""Finds a language model's files, in a folder or on the hub."""

from __future__ import annotations

import functools
import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from infini._core import InputError, ModelError
from infini.generation import hub
from infini.generation.formats.gguf_files import GgufFiles, read_gguf
from infini.generation.formats.safetensors_files import read_safetensors
from infini.generation.formats.weights import Weights

_USUAL_MODELS = (
    "model.onnx",
    "onnx/model.onnx",
    "decoder_model_merged.onnx",
    "onnx/decoder_model_merged.onnx",
)
_USUAL_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
_FORMATS = {
    ".gguf": "gguf",
    ".safetensors": "safetensors",
    ".safetensors.index.json": "safetensors",
    ".onnx": "onnx",
}
_GGUF_PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")


@dataclass(frozen=True)
class Checkpoint:
    """Files are named by their paths from the checkpoint's root, and fetched when asked for."""

    #: What the user called it.
    name: str
    model_file: str
    #: The files that hold the model's external data, if they need fetching.
    data_files: Sequence[str]
    has: Callable[[str], bool]
    fetch: Callable[[str], Path]

    @property
    def format(self) -> str:
        """One of "onnx", "safetensors" and "gguf"."""
        kinds = (kind for end, kind in _FORMATS.items() if self.model_file.lower().endswith(end))
        return next(kinds, "onnx")

    def find(self, name: str) -> Path | None:
        """Returns the file of this name beside the model, or in the nearest folder above it."""
        for folder in PurePosixPath(self.model_file).parents:
            if self.has(file := str(folder / name)):
                return self._fetch_existing(file)
        return None

    def fetch_model(self) -> Path:
        for file in self.data_files:
            self._fetch_existing(file)
        return self._fetch_existing(self.model_file)

    @functools.cached_property
    def gguf(self) -> GgufFiles:
        files = [self.model_file]
        if part := _GGUF_PART.search(self.model_file):
            stem, count = self.model_file[: part.start()], part[2]
            files = [f"{stem}-{index + 1:05}-of-{count}.gguf" for index in range(int(count))]
        return read_gguf([*map(self._fetch_part, files)])

    def fetch_weights(self) -> Weights:
        """For safetensors and GGUF. It reads only where they lie."""
        if self.format == "gguf":
            return self.gguf.weights()
        path = self.fetch_model()
        if path.suffix != ".json":
            return read_safetensors([path])
        folder = PurePosixPath(self.model_file).parent
        return read_safetensors([self._fetch_part(str(folder / file)) for file in _shards_in(path)])

    def _fetch_part(self, file: str) -> Path:
        if not self.has(file):
            raise ModelError(f'"{self.name}" lacks "{file}", which is a part of its weights')
        return self._fetch_existing(file)

    def _fetch_existing(self, file: str) -> Path:
        path = self.fetch(file)
        _refuse_broken_link(path)
        return path


def _shards_in(index: Path) -> list[str]:
    try:
        shards = sorted({*json.loads(index.read_bytes())["weight_map"].values()})
        if not shards or any(PurePosixPath(shard).name != shard for shard in shards):
            raise ValueError("its weight_map must name files beside it")
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(f'"{index}" is not a valid index ({error}); download it again') from None
    return shards


def _refuse_broken_link(path: Path) -> None:
    if os.path.islink(path) and not os.path.exists(path):
        raise ModelError(
            f'"{path}" is a broken link to "{path.readlink()}"; download it again, or copy the '
            "checkpoint with the files that its links lead to, as cp -rL does"
        )


def export_advice(name: str) -> str:
    """optimum needs older releases of transformers and huggingface_hub than Infini does."""
    return (
        "export it in an environment of its own:\n"
        "  python3 -m venv export-env\n"
        '  export-env/bin/pip install "optimum-onnx[onnxruntime]"\n'
        f"  export-env/bin/optimum-cli export onnx --model {shlex.quote(name)} "
        "--task text-generation-with-past FOLDER"
    )


def find_checkpoint(source: object, file: object = None) -> Checkpoint:
    """Chooses the model's file, and downloads nothing. A path comes before a hub name."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cannot generate text from {type(source).__name__}; pass a folder, a file, "
            "a hub name, or the result of infini.load_text_model"
        )
    if not isinstance(file, str | os.PathLike | None):
        raise InputError(f"file must be a path inside the checkpoint, but is {file!r}")
    name = os.fsdecode(source)
    wanted = None if file is None else PurePosixPath(os.fsdecode(file)).as_posix()
    if wanted is not None and (wanted.startswith("/") or ".." in wanted.split("/")):
        raise InputError(f'file must be a path inside the checkpoint, but is "{wanted}"')

    if os.path.isdir(name):
        return _in_folder(name, Path(name).absolute(), wanted)
    if os.path.isfile(name):
        if wanted is not None:
            raise InputError(
                f'"{name}" is a file already; leave out file="{wanted}", or pass a folder'
            )
        # Links are not followed: those in the hub's cache lead away from the other files.
        path = Path(os.path.abspath(name))
        root = path.parent.parent if path.parent.name == "onnx" else path.parent
        return _in_folder(name, root, path.relative_to(root).as_posix())
    _refuse_broken_link(Path(name))
    if isinstance(source, str) and hub.is_name(name):
        return _on_hub(name, wanted)
    raise ModelError(f'there is no folder or file "{name}"')


def _in_folder(name: str, root: Path, wanted: str | None) -> Checkpoint:
    def has(file: str) -> bool:
        return os.path.lexists(root / file)

    model = next(filter(has, _USUAL_MODELS if wanted is None else [wanted]), None)
    if model is None:
        model = _choose(name, _models_below(root), wanted)
    return Checkpoint(name, model, (), has, root.joinpath)


def _models_below(root: Path) -> list[str]:
    """At any depth, but not in hidden folders or virtual environments, such as the exporter's."""
    paths = set(root.glob("*/*.onnx"))  # The walk does not follow links to folders.
    for folder, folders, files in os.walk(root):
        if "pyvenv.cfg" in files:
            folders.clear()
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths.update(Path(folder, name) for name in files if name.endswith((*_FORMATS,)))
    return [path.relative_to(root).as_posix() for path in paths]


def _on_hub(name: str, wanted: str | None) -> Checkpoint:
    repository = hub.Repository(name)
    files = repository.files
    models = [file for file in files if file.endswith((*_FORMATS,))]
    # A file that is alone in the cache need not be alone in the repository.
    usual = (*_USUAL_MODELS, *_USUAL_WEIGHTS)
    if repository.failure and set(models).isdisjoint([wanted] if wanted else usual):
        others = f"; file= or --file may choose {', '.join(sorted(models))}" if models else ""
        raise ModelError(
            f'the cache lacks {wanted or _USUAL_MODELS[0]} of "{name}", and the Hugging Face hub '
            f"did not give it ({repository.failure}){others}"
        )
    model = _choose(name, models, wanted)

    # Exporters write model.onnx_data, model.onnx_data_1, model.onnx.data or model.data.
    prefixes = (f"{model}_data", f"{model}.data", f"{model.removesuffix('.onnx')}.data")
    data = [file for file in files if file.startswith(prefixes)]
    return Checkpoint(name, model, data, files.__contains__, repository.fetch)


def _choose(name: str, models: Sequence[str], wanted: str | None) -> str:
    """ONNX comes first, then safetensors, then GGUF."""
    if wanted is not None:
        if wanted not in models:
            others = f"; its models are {', '.join(sorted(models))}" if models else ""
            raise ModelError(f'"{name}" has no file "{wanted}"{others}')
        return wanted
    by_preference = [
        ("ONNX", [file for file in _USUAL_MODELS if file in models][:1]),
        ("ONNX", [file for file in models if file.endswith(".onnx")]),
        ("safetensors", [file for file in _USUAL_WEIGHTS if file in models][:1]),
        ("GGUF", [file for file in models if _starts_a_gguf_model(file)]),
    ]
    for kind, files in by_preference:
        if len(files) > 1:
            listed = ", ".join(sorted(files))
            raise InputError(
                f'"{name}" has several {kind} files; choose with file= or --file: {listed}'
            )
        if files:
            return files[0]
    raise ModelError(
        f'"{name}" has no ONNX file, model.safetensors or GGUF file; {export_advice(name)}'
    )


def _starts_a_gguf_model(file: str) -> bool:
    part = _GGUF_PART.search(file)
    return file.endswith(".gguf") and (part is None or int(part[1]) == 1)
