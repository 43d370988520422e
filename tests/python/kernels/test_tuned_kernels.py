"""The tuned kernels give the results of the reference kernels, and their errors.

INFINI_KERNEL_SEEDS=200 tries more seeds.
"""

import os

import infini
import numpy as np
import pytest
from cases import CASES, build_case, load_on_reference_kernels

SEEDS = int(os.environ.get("INFINI_KERNEL_SEEDS", "4"))


def results_or_error(model, inputs):
    try:
        return list(model.run(inputs).values())
    except infini.InputError as error:
        return str(error)


def assert_alike(actual, expected, units, terms):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f" or units == 0:
        np.testing.assert_array_equal(actual, expected)
        is_zero = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(expected[is_zero]))
        return
    # A float16 result is computed in float32, and may then round the other way.
    info = np.finfo(expected.dtype)
    error = 2 * float(info.eps) if info.bits == 16 else units * float(info.eps) / 2
    least = max(error * terms, float(info.tiny))
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), error, least)


def compare(op_type, dtype, seed):
    proto, inputs = build_case(op_type, dtype, seed)
    expected = results_or_error(load_on_reference_kernels(proto), inputs)
    actual = results_or_error(infini.load(proto, threads=1 + seed % 2), inputs)
    if isinstance(expected, str):
        assert seed == 0, expected  # The only one with bad inputs.
        assert actual == expected
        return
    for pair in zip(actual, expected, strict=True):
        assert_alike(*pair, *CASES[op_type][2:])


@pytest.mark.tuned
@pytest.mark.parametrize("op_type", CASES)
def test_results_match_the_reference_kernels(op_type):
    for dtype in CASES[op_type][1]:
        for seed in range(SEEDS * (4 if dtype == "float32" else 1)):
            try:
                compare(op_type, dtype, seed)
            except (AssertionError, infini.Error) as error:
                pytest.fail(f"{dtype}, seed {seed}: {error}")
