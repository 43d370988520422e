"""Finds a language model's files, in a folder or on the hub."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from infini._core import InputError, ModelError
from infini.generation import hub

_USUAL_MODELS = (
    "model.onnx",
    "onnx/model.onnx",
    "decoder_model_merged.onnx",
    "onnx/decoder_model_merged.onnx",
)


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

    def _fetch_existing(self, file: str) -> Path:
        path = self.fetch(file)
        _refuse_broken_link(path)
        return path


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
    """Chooses the ONNX file, and downloads nothing. A path that exists comes before a hub name."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cannot generate text from {type(source).__name__}; pass a folder, an .onnx file, "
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
        paths.update(Path(folder, name) for name in files if name.endswith(".onnx"))
    return [path.relative_to(root).as_posix() for path in paths]


def _on_hub(name: str, wanted: str | None) -> Checkpoint:
    repository = hub.Repository(name)
    files = repository.files
    models = [file for file in files if file.endswith(".onnx")]
    # A file that is alone in the cache need not be alone in the repository.
    if repository.failure and set(models).isdisjoint([wanted] if wanted else _USUAL_MODELS):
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
    if not models:
        raise ModelError(f'"{name}" has no ONNX file; {export_advice(name)}')
    listed = ", ".join(sorted(models))
    if wanted is not None:
        if wanted not in models:
            raise ModelError(f'"{name}" has no file "{wanted}"; its ONNX files are {listed}')
        return wanted
    for usual in _USUAL_MODELS:
        if usual in models:
            return usual
    if len(models) > 1:
        raise InputError(f'"{name}" has several ONNX files; choose with file= or --file: {listed}')
    return models[0]
