"""Loads ONNX models, and loads them again when they are unpickled."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import NoReturn, Protocol, TypeAlias, runtime_checkable

from infini import _core
from infini._core import InputError, ModelError
from infini._devices import FallbackWarning
from infini._files import Fingerprint, Stamp, stamps_of
from infini._model import Model, Recipe
from infini._options import LoadOptions
from infini._split_model import SplitModel
from infini.distributed import Group, _sharing_failure

#: It gets a phase of a load, how much of that is done, and the total, which is 0 if unknown.
Progress: TypeAlias = Callable[[str, int, int], object]


@runtime_checkable
class ModelProto(Protocol):
    """The part of onnx.ModelProto that `load` needs."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


@dataclass
class _Source:
    """Enough to load a model from its file again, in another process."""

    stamps: tuple[Stamp, ...]
    options: LoadOptions
    #: They take a reading of the files, so they wait for the first pickling.
    fingerprints: tuple[Fingerprint, ...] = ()

    def reduce(self) -> Recipe:
        """Refuses what the receiver would: a pool's worker that cannot unpickle loses its task."""
        for each in self.fingerprints:
            if each.stamp_if_unchanged() is None:
                raise ModelError(
                    f'cannot pickle the model: "{each.path}" has changed since it was loaded; '
                    "load it again"
                )
        self.fingerprints = self.fingerprints or tuple(map(_fingerprint_as_loaded, self.stamps))
        return _load_again, (self.fingerprints, self.options)


def _fingerprint_as_loaded(stamp: Stamp) -> Fingerprint:
    fingerprint = Fingerprint.of(stamp)
    if fingerprint is None:
        raise ModelError(
            f'cannot pickle the model: "{stamp.path}" has changed since it was loaded, in its '
            "content or only in its mode, times or links; load it again"
        )
    return fingerprint


def _load_again(fingerprints: tuple[Fingerprint, ...], options: LoadOptions) -> Model:
    def refuse(path: str) -> NoReturn:
        raise ModelError(f'cannot unpickle the model: "{path}" has changed since it was loaded')

    stamps = [each.stamp_if_unchanged() or refuse(each.path) for each in fingerprints]
    model = load(stamps[0].path, **asdict(options))
    for stamp in set(stamps_of(model._core)) - set(stamps):
        refuse(stamp.path)
    return model


def load_core(
    model: str | os.PathLike[str] | bytes | ModelProto,
    options: _core.LoadOptions,
    progress: Progress | None = None,
) -> tuple[_core.Model, str]:
    if isinstance(model, str | os.PathLike):
        if "\0" in os.fsdecode(model):
            raise InputError(
                "the model's path holds a null character; pass a model's data as bytes"
            )
        return _core.load_file(model, options, progress)
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.load_bytes(bytes(model), options, progress)
    if isinstance(model, ModelProto):
        return _core.load_bytes(model.SerializeToString(), options, progress)
    raise InputError(
        f"cannot load a model from {type(model).__name__}; pass a path, bytes or an onnx.ModelProto"
    )


def load(
    model: str | os.PathLike[str] | bytes | ModelProto,
    device: str = "cpu",
    threads: int | None = None,
    optimize: bool = True,
    fallback: bool = True,
    *,
    precision: str = "highest",
    tf32: bool = False,
    capture_graphs: bool = True,
    prefer: str | None = None,
    weights: str | None = None,
    last_position: Sequence[str] = (),
    progress: Progress | None = None,
    group: Group | None = None,
) -> Model:
    """Loads an ONNX model. Raises `infini.Error` if it cannot be run.

    Args:
        model: A path, the bytes of a file, or an onnx.ModelProto. External data needs a path.
        device: One of `infini.devices()`, with an index if wanted, as in "cpu:0".
        threads: CPU threads per run. None means every core that the process may use.
        optimize: If false, nodes are neither fused nor rewritten.
        fallback: If false, an operator that the device lacks is an error, not a step on the CPU.
        precision: How far the factors of float32 products may be rounded, where that is faster:
            "highest" not at all, "high" to about TensorFloat-32's accuracy, "medium" to bfloat16.
        tf32: If true, a GPU may round the inputs of a float32 GEMM to TensorFloat-32.
        capture_graphs: If false, a GPU's steps are always launched one by one.
        prefer: With "torch", PyTorch's kernels come before Infini's own.
        weights: With "int8" or "int4", large matmul weights are quantised, which changes the
            results. By default, they are stored in 16 bits only where that changes no value.
        last_position: Outputs to cut to the last index of their second axis from the end, such as
            a language model's logits. The rest is not computed where that can be helped.
        progress: During a load in the main thread, it is called up to ten times a second.
        group: The model is split over its ranks, which all load it and run it on the same inputs.
    """
    options = LoadOptions(
        device,
        threads,
        optimize,
        fallback,
        tf32,
        capture_graphs,
        prefer,
        weights,
        last_position,
        precision,
        group,
    )
    with _sharing_failure(group):
        core, warning = load_core(model, options.to_core(), progress)
    if warning:
        warnings.warn(warning, FallbackWarning, stacklevel=2)
    if group is not None and core.is_split():
        return SplitModel(core, group)
    stamps = stamps_of(core)
    return Model(core, _Source(stamps, options).reduce if stamps and group is None else None)
