"""InferenceSession, as a face of `infini.Model`."""

from __future__ import annotations

import functools
import os
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import infini
from infini.onnxruntime import _installed, _providers
from infini.onnxruntime._errors import InputFail, InvalidArgument, NoSuchFile, retyped
from infini.onnxruntime._initializers import with_initializers
from infini.onnxruntime._io_binding import IOBinding
from infini.onnxruntime._metadata import ModelMetadata, NodeArg, node_arg
from infini.onnxruntime._options import (
    NO_CPU_FALLBACK,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from infini.onnxruntime._values import OrtValue


def _check_not_terminated(run_options: RunOptions | None) -> None:
    if run_options is not None and run_options.terminate:
        raise InputFail("the run was not started, since terminate is set")


class InferenceSession:
    """A loaded model. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: _providers.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **tuning: Any,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise InvalidArgument(
                f"sess_options must be a SessionOptions of infini.onnxruntime, not {sess_options!r}"
            )
        options = self._sess_options = sess_options or SessionOptions()
        # Libraries read these two, and the options, by ONNX Runtime's private names.
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = os.fspath(path_or_bytes) if is_path else None
        self._model_bytes = None if is_path else path_or_bytes
        self._source = path_or_bytes
        if options._initializers:
            self._source = with_initializers(path_or_bytes, options._initializers)
        self._workers: dict[int, ThreadPoolExecutor] = {}  # By process, since a fork loses threads.
        self._provider = _providers.choose(providers, provider_options)

        if options.enable_profiling:
            warnings.warn("Infini writes no file for enable_profiling", stacklevel=2)
        if options.optimized_model_filepath and _installed.folders():
            # Tools make such a session only for the file, so the model waits for its first use.
            _installed.write_optimized_model(self._source, options, tuning)
            return
        if options.optimized_model_filepath:
            message = "only an installed onnxruntime can write optimized_model_filepath"
            warnings.warn(message, stacklevel=2)
        self._model = self._load(self._provider)

    @functools.cached_property
    def _model(self) -> infini.Model:
        return self._load(self._provider)

    @functools.cached_property
    def _output_names(self) -> list[str]:
        return [spec.name for spec in self._model.outputs]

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
        """Computes the named outputs, or all if none is named, and returns them in that order."""
        _check_not_terminated(run_options)
        names = list(() if output_names is None else output_names) or self._output_names
        if isinstance(output_names, str) or any(name not in self._output_names for name in names):
            raise InvalidArgument(
                f"output_names is {output_names!r}, but must list some of {self._output_names}"
            )
        outputs = self._run(names, input_feed)
        return [outputs[name] for name in names]

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with results on the host."""
        return [*map(OrtValue, self.run(output_names, input_dict_ort_values, run_options))]

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Queues a run on the session's own thread, which then calls `callback`.

        That gets the outputs, `user_data`, and an error's text, which is empty after a success.
        """
        is_kept = output_names is None or isinstance(output_names, str)
        names, feed = output_names if is_kept else list(output_names or ()), dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, failure)
            except Exception:  # No caller is left to catch it.
                traceback.print_exc()

        if os.getpid() not in self._workers:
            self._workers.setdefault(os.getpid(), ThreadPoolExecutor(1, "infini"))
        self._workers[os.getpid()].submit(work)

    def io_binding(self) -> IOBinding:
        """Returns a new binding, with nothing bound."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Computes the bound outputs from the bound inputs."""
        _check_not_terminated(run_options)
        iobinding._run(self)

    def get_inputs(self) -> list[NodeArg]:
        """Returns the inputs that have no default in the file."""
        optionals = [spec for spec in self._model.optional_inputs if spec.is_optional]
        specs = {spec.name: spec for spec in self._model.inputs + optionals}
        return [node_arg(specs[name]) for name in self._model.metadata.input_names if name in specs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Returns the inputs that have one."""
        return [node_arg(spec) for spec in self._model.optional_inputs if not spec.is_optional]

    def get_outputs(self) -> list[NodeArg]:
        """Returns the outputs, in the graph's order."""
        return list(map(node_arg, self._model.outputs, self._model.metadata.output_shapes))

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
        provider = _providers.choose(providers, provider_options)
        self._model, self._provider = self._load(provider), provider

    def get_session_options(self) -> SessionOptions:
        """Returns those that it was given."""
        return self._sess_options

    def end_profiling(self) -> str:
        """Returns an empty path, since no profile is written."""
        return ""

    def disable_fallback(self) -> None:
        """Does nothing: a run that fails is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """Does nothing, like `disable_fallback`."""

    def _run(self, names: list[str], feed: Mapping[str, Any], **options: Any) -> dict[str, Any]:
        if isinstance(feed, Mapping) and OrtValue in map(type, feed.values()):
            feed = {name: v._value if isinstance(v, OrtValue) else v for name, v in feed.items()}
        try:
            chosen = None if names == self._output_names else names
            return self._model.run(feed, outputs=chosen, **options)
        except infini.Error as error:
            is_refused = isinstance(error, infini.InputError) and not self._takes(feed)
            raise retyped(error, InvalidArgument if is_refused else None) from None

    def _takes(self, input_feed: Mapping[str, Any]) -> bool:
        """Whether a run would start with these inputs."""
        try:
            self._model.check_inputs(input_feed)
        except infini.InputError:
            return False
        return True

    def _load(self, provider: _providers.Provider) -> infini.Model:
        options = self._sess_options
        try:
            return infini.load(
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
            raise retyped(error, NoSuchFile if is_missing else None) from None
