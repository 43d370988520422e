"""The part of a record that `infini check` runs on a device."""

from collections.abc import Iterator
from dataclasses import replace

from infini._core import DeviceError
from infini.testing.record import TUNED, Random, Record, Tolerance
from infini.testing.trial import Trial


def _for_any_vendor(tolerance: Tolerance) -> Tolerance:
    """A record's tolerance describes Infini's own kernels. A vendor's may be less exact."""
    return replace(
        tolerance,
        units=8 * tolerance.units,
        intermediate_roundings=3,
        intermediate_excess=tolerance.terms,
    )


def _trials(record: Record, device: str) -> Iterator[Trial]:
    """The types that models compute in, of which the first also runs on strided tensors."""
    dtypes = [dtype for dtype in TUNED if dtype in record.dtypes] or [record.dtypes[0]]
    for dtype, layout in [*((dtype, "aligned") for dtype in dtypes), (dtypes[0], "transposed")]:
        for sample in record.samples(Random(dtype)):
            yield Trial(record, sample, dtype, layout, device)


def check_record(record: Record, device: str) -> list[str]:
    """Runs a record's samples on a device, and returns the names of the kernels that served them.

    Raises `infini.Error` at the first that fails or differs from the reference.
    """
    kernels = set()
    for trial in _trials(record, device):
        kernel = trial.run()
        try:
            trial.check(_for_any_vendor(record.tolerance))
        except AssertionError as mismatch:
            raise DeviceError(f"kernel {kernel}: {mismatch}") from None
        kernels.add(kernel)
    return sorted(kernels)
