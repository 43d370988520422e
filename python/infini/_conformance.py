"""A conformance run of one device: the runtime's contract, and every operator."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infini import _core, ops
from infini._device_array import DeviceArray
from infini._samples import Sample, samples

_REFERENCE_INDEX = 7
# Relative to the largest element. A kernel may round a half type at each of its steps.
_TOLERANCES = {"float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}


@dataclass(frozen=True)
class CheckResult:
    """One line of `check_device`."""

    #: "runtime" or "operator".
    part: str
    name: str
    #: "passed", "failed" or "not supported".
    outcome: str
    #: What went wrong, or the kernels of an operator that passed.
    detail: str


def _run(
    sample: Sample, device: str, outputs: dict[str, NDArray[Any]], **options: Any
) -> list[NDArray[Any]]:
    """Every tensor of the call after it, since some operators update their arguments."""
    tensors: list[DeviceArray] = []

    def place(value: Any) -> Any:
        if isinstance(value, list):
            return [place(item) for item in value]
        if isinstance(value, np.ndarray):
            tensors.append(value := DeviceArray(value, device))
        return value

    arguments = place(list(sample.arguments))
    named = {name: place(output) for name, output in outputs.items()}
    getattr(ops, sample.operator)(*arguments, **sample.named, **named, fallback=True, **options)
    return [tensor.numpy() for tensor in tensors]


def _blank_outputs(sample: Sample, names: list[str]) -> dict[str, NDArray[Any]]:
    if not names:
        return {}
    results = getattr(ops, sample.operator)(*sample.arguments, **sample.named)
    several = results if isinstance(results, tuple) else (results,)
    return {name: np.ones_like(result) for name, result in zip(names, several, strict=True)}


def _check_sample(sample: Sample, device: str, names: list[str], tolerance: float) -> str:
    """Returns the kernel that ran. Raises Error if it was wrong."""
    outputs = _blank_outputs(sample, names)
    expected = _run(sample, "cpu", outputs, implementation_index=_REFERENCE_INDEX)
    actual = _run(sample, device, outputs)
    for ours, wanted in zip(actual, expected, strict=True):
        with np.errstate(all="ignore"):
            distance = np.abs(ours.astype(np.float64) - wanted.astype(np.float64)).max()
        size = 0 if wanted.dtype.kind in "biu" else np.abs(wanted.astype(np.float64)).max()
        if not distance <= tolerance * size:
            raise _core.Error(f"kernel {ops.last_kernel()} is {distance:.3g} from the reference")
    return ops.last_kernel()


def _check_operator(
    device: str, outputs: list[str], calls: list[tuple[str, Sample]]
) -> tuple[str, str]:
    kernels = set()
    for dtype, sample in calls:
        try:
            kernels.add(_check_sample(sample, device, outputs, _TOLERANCES[dtype]))
        except _core.Error as error:
            return "failed", f"{dtype}: {error}"
    return ("passed", ", ".join(sorted(kernels))) if kernels else ("failed", "it has no sample")


def pending_checks(device: str) -> Iterator[tuple[str, str, Callable[[], tuple[str, str]]]]:
    """Each check's part and name, and a function that gives its outcome and detail."""
    for name in _core.runtime_checks():
        yield "runtime", name, partial(_core.check_runtime, device, name)
    typed_samples = [(dtype, sample) for dtype in _TOLERANCES for sample in samples(dtype)]
    for name, _, forms in _core.describe_functions():
        outputs = [formal for formal, kind, _ in forms[0][1] if kind == "output"]
        calls = [(dtype, sample) for dtype, sample in typed_samples if sample.operator == name]
        yield "operator", name, partial(_check_operator, device, outputs, calls)


def check_device(device: str) -> list[CheckResult]:
    """Tries the runtime's contract on a device, and every operator against the CPU's reference."""
    return [CheckResult(part, name, *run()) for part, name, run in pending_checks(device)]
