"""InferenceSession, as a face of `infini.Model`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import infini
from infini.onnxruntime import _providers
from infini.onnxruntime._options import (
    NO_CPU_FALLBACK,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from infini.onnxruntime.capi.onnxruntime_pybind11_state import (
    FAILS,
    InputFail,
    InvalidArgument,
    NoSuchFile,
)

_TYPE_NAMES = {"float32": "float", "float64": "double", "object": "string"}
_OPTIONS_THAT_WRITE = ("enable_profiling", "optimized_model_filepath")

_Shape = tuple[int | str | None, ...] | None


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or output. A dynamic axis is its name or None, and an open rank has no axes."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the model's file says of itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _type_name(dtype: np.dtype[Any]) -> str:
    return _TYPE_NAMES.get(dtype.name, dtype.name.replace("_", ""))


def _node_arg(spec: infini.TensorSpec, declared: _Shape = None) -> NodeArg:
    text = f"tensor({_type_name(spec.dtype)})"
    if spec.key_dtype is not None:
        return NodeArg(spec.name, f"map({_type_name(spec.key_dtype)},{text})", [])
    if spec.map_keys:
        key = "string" if isinstance(spec.map_keys[0], str) else "int64"
        return NodeArg(spec.name, f"seq(map({key},{text}))", [])
    text = f"seq({text})" if spec.is_sequence else text
    text = f"optional({text})" if spec.is_optional else text
    shape = (declared if spec.shape is None else spec.shape) or ()
    if declared is not None and len(declared) == len(shape):
        pairs = zip(shape, declared, strict=True)
        shape = tuple(own if isinstance(own, int) or told is None else told for own, told in pairs)
    return NodeArg(spec.name, text, [] if spec.is_sequence else list(shape))


def _retyped(error: infini.Error, kind: type[infini.Error] | None) -> infini.Error:
    """Without a `kind`, it becomes the Fail of its own."""
    kind = kind or next(fail for own, fail in FAILS.items() if isinstance(error, own))
    retyped = kind(*error.args)
    retyped.vendor_code = error.vendor_code
    return retyped


class InferenceSession:
    """A loaded model. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: _providers.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **_tuning: Any,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise InvalidArgument(
                f"sess_options must be a SessionOptions of infini.onnxruntime, not {sess_options!r}"
            )
        self._source = path_or_bytes
        self._options = sess_options or SessionOptions()
        for name in _OPTIONS_THAT_WRITE:
            if getattr(self._options, name):
                warnings.warn(f"Infini writes no file for {name}", stacklevel=2)
        self._load(providers, provider_options)

    @property
    def model(self) -> infini.Model:
        """The model behind it, for `explain()` and the rest of Infini's own API."""
        return self._model

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs in that order, or all of them if none is named."""
        if run_options is not None and run_options.terminate:
            raise InputFail("the run was not started, since terminate is set")
        names = list(() if output_names is None else output_names) or self._output_names
        if isinstance(output_names, str) or any(name not in self._output_names for name in names):
            raise InvalidArgument(
                f"output_names is {output_names!r}, but must list some of {self._output_names}"
            )
        try:
            outputs = self._model.run(input_feed)
        except infini.Error as error:
            is_refused = isinstance(error, infini.InputError) and not self._takes(input_feed)
            raise _retyped(error, InvalidArgument if is_refused else None) from None
        return [outputs[name] for name in names]

    def get_inputs(self) -> list[NodeArg]:
        """Returns the inputs that have no default in the file."""
        optionals = [spec for spec in self._model.optional_inputs if spec.is_optional]
        specs = {spec.name: spec for spec in self._model.inputs + optionals}
        return [
            _node_arg(specs[name]) for name in self._model.metadata.input_names if name in specs
        ]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns the inputs that have one."""
        return [_node_arg(spec) for spec in self._model.optional_inputs if not spec.is_optional]

    def get_outputs(self) -> list[NodeArg]:
        """Returns the outputs, in the graph's order."""
        return list(map(_node_arg, self._model.outputs, self._model.metadata.output_shapes))

    def get_modelmeta(self) -> ModelMetadata:
        """Returns the producer, the descriptions and the key-value properties."""
        told = self._model.metadata
        return ModelMetadata(
            told.producer_name,
            told.graph_name,
            told.domain,
            told.description,
            told.graph_description,
            told.version,
            told.properties,
        )

    def get_providers(self) -> list[str]:
        """Returns the provider in use, and then the CPU's."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """Returns the options that were given, by provider."""
        options = {self._provider.name: dict(self._provider.options)}
        options.setdefault(_providers.CPU, {})
        return options

    def set_providers(
        self,
        providers: _providers.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Loads the model again, for these."""
        self._load(providers, provider_options)

    def get_session_options(self) -> SessionOptions:
        """Returns those that it was given."""
        return self._options

    def end_profiling(self) -> str:
        """Returns an empty path, since no profile is written."""
        return ""

    def disable_fallback(self) -> None:
        """Does nothing: a run that fails is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """Does nothing, like `disable_fallback`."""

    def _takes(self, input_feed: Mapping[str, Any]) -> bool:
        """Whether a run would start with these inputs."""
        try:
            self._model.check_inputs(input_feed)
        except infini.InputError:
            return False
        return True

    def _load(
        self,
        providers: _providers.Providers | None,
        provider_options: Sequence[Mapping[str, Any]] | None,
    ) -> None:
        provider = _providers.choose(providers, provider_options)
        options = self._options
        try:
            self._model = infini.load(
                self._source,
                provider.device,
                options.intra_op_num_threads if options.intra_op_num_threads > 0 else None,
                optimize=options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL,
                fallback=options._entries.get(NO_CPU_FALLBACK) != "1",
                tf32=provider.allows_tf32,
            )
        except infini.Error as error:
            source = self._source
            is_missing = isinstance(source, str | os.PathLike) and not os.path.exists(source)
            raise _retyped(error, NoSuchFile if is_missing else None) from None
        self._provider = provider
        self._output_names = [spec.name for spec in self._model.outputs]
