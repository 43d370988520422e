"""`infini verify`: compares each value that the optimised plan computes with a baseline's."""

from __future__ import annotations

import argparse
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import infini
from infini._baseline import Arrays, maps_as_matrix, relative_error
from infini._binding import with_maps
from infini._loading import load_core
from infini._options import LoadOptions
from infini._tensors import dtype_named, is_native
from infini.cli import array_files, commands, loading, onnx_data, tolerance
from infini.cli.terminal import show


@dataclass
class Run:
    """The outputs, and the values on the way in order, each with the nodes that made it."""

    outputs: dict[str, Any]
    values: dict[str, tuple[NDArray[Any], str]]


def _watch(model: infini.Model, arrays: Arrays, wanted: Run | None = None) -> Run:
    values = {}

    def keep(name: str, dtype: str, words: NDArray[Any], nodes: str) -> None:
        if wanted is None or name in wanted.values:
            values[name] = (words.view(dtype_named(dtype)), nodes)

    outputs = with_maps(model._all.maps, model._run(arrays, keep))
    return Run({name: maps_as_matrix(value) for name, value in outputs.items()}, values)


def _load(arguments: argparse.Namespace, as_reference: bool) -> infini.Model:
    settings = loading.options_of(arguments)
    if as_reference:
        settings.update(device="cpu", optimize=False, precision="highest", prefer=None)
    options = LoadOptions(**settings).to_core()
    options.show_values = True
    options.reference_kernels = as_reference
    with loading.showing_progress() as progress:
        return infini.Model(load_core(loading.source_of(arguments), options, progress)[0])


def _in_onnxruntime(source: str | bytes, arrays: Arrays, own: Run) -> Run:
    try:
        import onnx  # noqa: PLC0415 - optional
        import onnxruntime  # noqa: PLC0415
    except ImportError:
        raise infini.UnsupportedError("this needs `pip install onnx onnxruntime`") from None
    file = source if isinstance(source, str) else io.BytesIO(source)
    proto = onnx.load(file, format="protobuf", load_external_data=False)
    nodes = {
        name: f'{node.op_type} (node "{node.name or node.output[0]}")'
        for node in proto.graph.node
        for name in node.output
    }
    names = [name for name, (array, _) in own.values.items() if is_native(array.dtype)]
    proto.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in own.outputs)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    folder_key = "session.model_external_initializers_file_folder_path"
    if isinstance(source, str):
        options.add_session_config_entry(folder_key, os.path.dirname(os.path.abspath(source)))
    try:
        session = onnxruntime.InferenceSession(
            proto.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        results = session.run(None, dict(arrays))
    except Exception as error:  # Its error classes share no narrower base.
        raise infini.UnsupportedError(f"ONNX Runtime cannot run this model: {error}") from None
    pairs = zip(proto.graph.output, results, strict=True)
    by_name = {info.name: maps_as_matrix(result) for info, result in pairs}
    return Run(by_name, {name: (by_name[name], nodes[name]) for name in names})


def _pairs(own: Any, baseline: Any) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Yields the arrays of a tensor, a sequence or an optional, after their counts."""
    ours, theirs = ([] if v is None else v if isinstance(v, list) else [v] for v in (own, baseline))
    yield np.array(len(ours)), np.array(len(theirs))
    yield from zip(ours, theirs, strict=False)


def _array_error(own: NDArray[Any], baseline: NDArray[Any], is_quantized: bool) -> float:
    # Narrow integers are quantised values, which rounding may change by 1, and their sums with it.
    narrowest_exact = np.dtype(np.int64 if is_quantized else np.int32)
    if own.dtype.kind in "iu" and own.dtype.itemsize >= narrowest_exact.itemsize:
        return 0 if np.array_equal(own, baseline) else np.inf
    with np.errstate(all="ignore"):
        return relative_error(own, baseline)


def _error(own: Any, baseline: Any, is_quantized: bool) -> float:
    return max(_array_error(*pair, is_quantized) for pair in _pairs(own, baseline))


def _describe_difference(own: NDArray[Any], baseline: NDArray[Any]) -> str:
    if own.shape != baseline.shape:
        return f"its shape is {list(own.shape)}, and {list(baseline.shape)} in the baseline"
    if own.dtype.kind == "O" or baseline.dtype.kind == "O":
        first = np.unravel_index(np.argmax(own != baseline), own.shape)
        return (
            f"at {[*map(int, first)]} it is {own[first]!r}, and {baseline[first]!r} in the baseline"
        )
    ours, theirs = own.astype(np.float64), baseline.astype(np.float64)
    with np.errstate(all="ignore"):
        is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        worst = np.unravel_index(np.argmax(np.where(is_same, 0, np.abs(ours - theirs))), own.shape)
    return (
        f"at {[*map(int, worst)]} it is {ours[worst]:.7g}, and {theirs[worst]:.7g} in the baseline"
    )


def _report_first_difference(own: Run, baseline: Run, tolerance: float, is_quantized: bool) -> bool:
    for name, (expected, node) in baseline.values.items():
        actual, covered = own.values[name]
        error = _error(actual, expected, is_quantized)
        if error <= tolerance:
            continue
        show(f'first difference: {node}, output "{name}"')
        show(f"  relative L2 error {error:.1e}; {_describe_difference(actual, expected)}")
        if covered != node:
            show(f"  computed in one step for {covered}")
        if node.startswith(("Random", "Bernoulli", "Multinomial", "Dropout")):
            show("  this node draws random numbers, so what follows it cannot be compared")
        return True
    return False


def _expected_outputs(model: infini.Model, folders: list[str]) -> dict[str, Any]:
    """Those of ONNX's test data, by the tensors' names or else the files' numbers."""
    names, expected = [spec.name for spec in model.outputs], {}
    for folder in filter(os.path.isdir, folders):
        for position, path in onnx_data.files_in(folder, "output").items():
            tensor = array_files.read(path)
            if isinstance(tensor, dict) or (tensor.name not in names and position >= len(names)):
                raise infini.InputError(f'"{path}" is none of the outputs {", ".join(names)}')
            expected[tensor.name if tensor.name in names else names[position]] = tensor.array
    return expected


def _run_baseline(
    arguments: argparse.Namespace, model: infini.Model, arrays: Arrays, own: Run
) -> tuple[str, Run]:
    if arguments.vs == "onnxruntime":
        return "ONNX Runtime", _in_onnxruntime(loading.source_of(arguments), arrays, own)
    if arguments.vs is None and (expected := _expected_outputs(model, arguments.input)):
        return "the test data", Run(expected, {})
    print("running the reference kernels, which are about 100 times slower", flush=True)
    return "the reference", _watch(_load(arguments, as_reference=True), arrays, own)


def verify(arguments: argparse.Namespace) -> None:
    model = _load(arguments, as_reference=False)
    given = commands.build_inputs(model, arguments)
    arrays = given.arrays
    with given.naming_defaults():
        own = _watch(model, arrays)
    baseline_name, baseline = _run_baseline(arguments, model, arrays, own)

    types = {array.dtype.name for run in (own, baseline) for array, _ in run.values.values()}
    types = {name for name in types if "float" in name} | tolerance.computed_types(model, arrays)
    allowed = tolerance.choose(arguments, model, types)
    is_quantized = not types.isdisjoint({"int8", "uint8"})
    differs_inside = _report_first_difference(own, baseline, allowed, is_quantized)
    errors = {
        name: _error(value, baseline.outputs[name], is_quantized)
        for name, value in own.outputs.items()
        if name in baseline.outputs
    }
    for name, error in errors.items():
        show(f"output  {name}: relative L2 error {error:.1e}")
        actual, expected = own.outputs[name], baseline.outputs[name]
        if not error <= allowed and all(isinstance(v, np.ndarray) for v in (actual, expected)):
            show(f"  {_describe_difference(actual, expected)}")
    if not all(error <= allowed for error in errors.values()):
        advice = "; --tolerance allows more" if np.isfinite(list(errors.values())).all() else ""
        raise infini.DeviceError(
            f"the outputs differ from {baseline_name} by more than {allowed:.0e}{advice}"
        )
    compared = "the outputs" if len(errors) == len(own.outputs) else f"{len(errors)} output(s)"
    if baseline.values and not differs_inside:
        compared += f" and {len(baseline.values)} value(s)"
    show(f"{compared} agree with {baseline_name} within {allowed:.0e}")
