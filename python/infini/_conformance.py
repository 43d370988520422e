"""A conformance run of one device: the runtime's contract, and every operator's test record."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from infini import _core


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


def _check_operator(device: str, name: str) -> tuple[str, str]:
    from infini.testing import RECORDS, check_record  # noqa: PLC0415 - few programs need them

    if name not in RECORDS:
        return "not supported", "it has no test record"
    try:
        return "passed", ", ".join(check_record(RECORDS[name], device))
    except _core.Error as error:
        return "failed", str(error)


def pending_checks(device: str) -> Iterator[tuple[str, str, Callable[[], tuple[str, str]]]]:
    """Each check's part and name, and a function that gives its outcome and detail."""
    for name in _core.runtime_checks():
        yield "runtime", name, partial(_core.check_runtime, device, name)
    for name, *_ in _core.describe_functions():
        yield "operator", name, partial(_check_operator, device, name)


def check_device(device: str) -> list[CheckResult]:
    """Tests a device: the runtime's contract, and every operator against a float64 reference."""
    return [CheckResult(part, name, *run()) for part, name, run in pending_checks(device)]
