"""Every operator's record, on every device, instruction set, type and layout."""

import os
import subprocess
import sys

import elementwise_records
import infini
import ml_dtypes
import movement_records
import numpy as np
import product_records
import pytest
import row_records
from cuda_kernels import ROUNDS_TWICE, cuda_kernels
from infini import ops
from memory import LAYOUTS, Guarded
from record import FLOATS, TUNED, Random

MODULES = (elementwise_records, movement_records, product_records, row_records)
RECORDS = {record.name: record for module in MODULES for record in module.RECORDS}
REFERENCE_INDEX = 7


def typed_records():
    for record in RECORDS.values():
        for dtype in record.dtypes:
            is_tuned = dtype in TUNED and record.family != "reference"
            marks = [pytest.mark.tuned] * is_tuned + [pytest.mark.smoke] * (
                dtype == record.dtypes[0]
            )
            yield pytest.param(record, dtype, id=f"{record.name}-{dtype}", marks=marks)


def widen(array):
    return array.astype(np.float64) if array.dtype.name in FLOATS else array


def assert_close(actual, expected, tolerance, context, excess=None):
    """With `excess`, a value of up to so much more than the result was rounded on the way."""
    assert actual.shape == expected.shape, context
    if actual.dtype.name not in FLOATS:
        np.testing.assert_array_equal(actual, expected, context)
        return
    limits = ml_dtypes.finfo(actual.dtype)
    unit = 2.0**-53 if limits.bits == 64 else 2.0**-24
    # The reference computes in float64 too, and may err as much the other way.
    units = tolerance.units * (2 if limits.bits == 64 else 1)
    allowed = units * unit * np.maximum(abs(expected), tolerance.terms)
    if limits.bits == 16 and tolerance.units > 0:
        allowed += (abs(expected) * float(limits.eps) + float(limits.smallest_subnormal)) / 2
        if excess is not None:
            allowed += (abs(expected) + excess) * float(limits.eps) / 2
    with np.errstate(all="ignore"):
        is_close = (abs(widen(actual) - expected) <= allowed) | (
            actual == expected.astype(actual.dtype)
        )
    assert is_close.all(), f"{context}: {actual[~is_close]} is not {expected[~is_close]}"


class Trial:
    """One sample, placed on a device, with outputs for it."""

    def __init__(self, record, sample, dtype, layout, device):
        self.record = record
        self.context = f"{layout} {sample.map(np.shape).arguments}"
        own_memory = "dense" if layout == "broadcast" else layout
        self.inputs = []
        self.call = sample.map(
            lambda x: self._place(x, own_memory if record.updates else layout, device)
        )

        values = iter([widen(tensor.values()) for tensor in self.inputs])
        plain = sample.map(lambda _: next(values))
        expected = record.reference(*plain.arguments, **plain.named)
        self.expected = [
            np.asarray(x) for x in (expected if isinstance(expected, tuple) else [expected])
        ]

        types = record.result_types(sample, dtype) if record.result_types else [dtype] * 2
        self.outputs = {
            name: Guarded(np.ones(like.shape, output_type), own_memory, device)
            for name, like, output_type in zip(record.outputs, self.expected, types, strict=False)
        }

    def _place(self, array, layout, device):
        self.inputs.append(Guarded(array, layout, device))
        return self.inputs[-1]

    def run(self, **options):
        getattr(ops, self.record.name)(
            *self.call.arguments, **self.call.named, **self.outputs, **{"fallback": True, **options}
        )

    def share_output_with(self, position):
        """Makes that argument the first output too, if it can be."""
        name, output = next(iter(self.outputs.items()))
        shared = (*self.call.arguments, None, None)[position]
        fits = isinstance(shared, Guarded) and (shared.shape, shared.dtype) == (
            output.shape,
            output.dtype,
        )
        if fits:
            self.outputs[name] = shared
        return fits

    def check(self, excess=None):
        excess = excess or ROUNDS_TWICE.get(ops.last_kernel())
        updated = [self.call.arguments[position] for position in self.record.updates]
        results = [*self.outputs.values(), *filter(None, updated)]
        for result, expected in zip(results, self.expected, strict=True):
            assert_close(result.values(), expected, self.record.tolerance, self.context, excess)
            assert result.has_intact_guards(), self.context
        assert all(tensor in results or tensor.is_untouched() for tensor in self.inputs), (
            self.context
        )


def expected_kernel(record, sample, dtype):
    is_tuned = dtype in TUNED or sample.family == "integers"
    family = (sample.family or record.family) if is_tuned else "reference"
    return family if family == "reference" else f"{family}.{infini.cpu_instruction_set()}"


@pytest.mark.parametrize(("record", "dtype"), list(typed_records()))
def test_results(record, dtype, device):
    on_gpu = cuda_kernels(record.name, dtype) if device == "nvidia" else []
    for sample in record.samples(Random(dtype)):
        for layout in LAYOUTS:
            trial = Trial(record, sample, dtype, layout, device)
            trial.run(fallback=not on_gpu)
            kernel = ops.last_kernel()
            if on_gpu:
                assert kernel in on_gpu
            elif device == "cpu" or kernel.startswith("cpu:"):
                assert kernel.removeprefix("cpu:") == expected_kernel(record, sample, dtype)
            trial.check()


@pytest.mark.parametrize(("record", "dtype"), [p for p in typed_records() if p.values[0].in_place])
def test_results_in_place(record, dtype, device):
    for sample in record.samples(Random(dtype)):
        for position in record.in_place:
            for layout in ("dense", "stepped"):
                trial = Trial(record, sample, dtype, layout, device)
                if trial.share_output_with(position):
                    trial.run()
                    trial.check()


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_the_reference_kernel_serves_every_type_on_request(record):
    for dtype in set(record.dtypes) & set(TUNED):
        for sample in record.samples(Random(dtype)):
            trial = Trial(record, sample, dtype, "padded", "cpu")
            trial.run(implementation_index=REFERENCE_INDEX)
            assert ops.last_kernel() == "reference"
            trial.check()


@pytest.mark.smoke
@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_bad_inputs_are_named(record):
    for call, pattern in record.bad(Random(record.dtypes[0])):
        before = call.map(np.copy)
        with pytest.raises(infini.Error, match=f"^{record.name}: .*{pattern}"):
            getattr(ops, record.name)(*call.arguments, **call.named)
        np.testing.assert_equal(call.arguments, before.arguments)


def bad_outputs(good):
    read_only = np.zeros_like(good)
    read_only.flags.writeable = False
    yield read_only
    yield np.zeros((2, *good.shape), good.dtype)
    yield np.zeros(good.shape, "int16" if good.dtype != "int16" else "int8")
    if good.size > 1:
        yield np.lib.stride_tricks.as_strided(np.zeros(1, good.dtype), good.shape, [0] * good.ndim)


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record.outputs])
def test_bad_outputs_are_named_and_left_alone(name):
    record = RECORDS[name]
    function = getattr(ops, name)
    for sample in record.samples(Random(record.dtypes[0])):
        results = function(*sample.arguments, **sample.named)
        good = dict(
            zip(record.outputs, results if isinstance(results, tuple) else [results], strict=True)
        )
        for output_name, output in good.items():
            for bad in bad_outputs(output):
                with pytest.raises(infini.Error, match=f"^{name}: {output_name} "):
                    function(*sample.arguments, **sample.named, **{**good, output_name: bad})
                assert not bad.any()


def test_every_operator_has_a_record():
    assert set(RECORDS) == {name for name, _, _ in infini._core.describe_functions()}


@pytest.mark.parametrize("instruction_set", ["portable", "sse4", "avx2"])
def test_lower_instruction_sets(instruction_set):
    environment = {**os.environ, "INFINI_CPU_ISA": instruction_set}

    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )

    chosen = python("-c", "import infini; print(infini.cpu_instruction_set())").stdout.strip()
    if chosen != instruction_set or chosen == infini.cpu_instruction_set():
        pytest.skip("this CPU lacks it, or has nothing better")
    result = python("-m", "pytest", "-m", "tuned", "-p", "no:cacheprovider", __file__)
    assert result.returncode == 0, result.stdout
