"""Every operator's record, on every device, instruction set, type and layout."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import infini
import numpy as np
import pytest
from infini import ops
from infini.testing import LAYOUTS, RECORDS, Random, Trial, in_place_trials
from infini.testing.record import TUNED

REFERENCE_INDEX = 7
KERNEL_TESTS = Path(__file__).parents[1] / "kernels" / "test_tuned_kernels.py"
# These kernels round one intermediate value to float16 or bfloat16. It exceeds the result by at
# most so much.
INTERMEDIATE_EXCESS = {
    "cudnn.cuda": 4,  # The sums, before the bias and the residual.
    "products.cuda": 2,  # The attention weights, which multiply values up to 2.
}


def typed_records():
    for record in RECORDS.values():
        for dtype in record.dtypes:
            marks = [pytest.mark.tuned] if record.cpu.for_type(dtype) else []
            marks += [pytest.mark.smoke] if dtype == record.dtypes[0] else []
            yield pytest.param(record, dtype, id=f"{record.name}-{dtype}", marks=marks)


def with_intermediate_rounding(tolerance, excess):
    if excess is None:
        return tolerance
    return replace(tolerance, intermediate_roundings=1, intermediate_excess=excess)


def run_and_check(trial, **options):
    kernel = trial.run(**options)
    trial.check(with_intermediate_rounding(trial.record.tolerance, INTERMEDIATE_EXCESS.get(kernel)))
    return kernel


def cpu_kernels(record, sample, dtype):
    names = (sample.cpu or record.cpu).for_type(dtype)
    return [f"{name}.{infini.cpu_instruction_set()}" for name in names] or ["reference"]


@pytest.mark.parametrize(("record", "dtype"), list(typed_records()))
def test_results(record, dtype, device):
    on_gpu = [f"{name}.cuda" for name in record.cuda.for_type(dtype) if device == "nvidia"]
    for sample in record.samples(Random(dtype)):
        for layout in LAYOUTS:
            trial = Trial(record, sample, dtype, layout, device)
            kernel = run_and_check(trial, fallback=not on_gpu)
            if on_gpu:
                assert kernel in on_gpu
            elif device == "cpu" or kernel.startswith("cpu:"):
                assert kernel.removeprefix("cpu:") in cpu_kernels(record, sample, dtype)


@pytest.mark.parametrize(("record", "dtype"), [p for p in typed_records() if p.values[0].in_place])
def test_results_in_place(record, dtype, device):
    for layout in ("dense", "stepped"):
        for trial in in_place_trials(record, dtype, layout, device):
            run_and_check(trial)


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_the_reference_kernel_serves_every_type_on_request(record):
    for dtype in set(record.dtypes) & set(TUNED):
        for sample in record.samples(Random(dtype)):
            trial = Trial(record, sample, dtype, "padded", "cpu")
            assert run_and_check(trial, implementation_index=REFERENCE_INDEX) == "reference"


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
    result = python("-m", "pytest", "-m", "tuned", "-p", "no:cacheprovider", __file__, KERNEL_TESTS)
    assert result.returncode == 0, result.stdout
