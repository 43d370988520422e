"""The tuned kernels give the results of the reference kernels, and their errors.

INFINI_KERNEL_SEEDS=200 tries more seeds.
"""

import os
import subprocess
import sys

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


@pytest.mark.parametrize("op_type", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers_give_the_same_bits_on_any_threads(g, op_type):
    """Deep enough for two K blocks, on a batch that does not divide evenly."""
    size, gates = 800, {"RNN": 1, "GRU": 3, "LSTM": 4}[op_type]
    weights = [g.random(1, gates * size, depth) / 30 for depth in (4, size)]
    proto = g.model(getattr(g, op_type)(g.input("x", [2, 43, 4]), *weights, hidden_size=size))
    inputs = {"x": g.random(2, 43, 4)}
    np.testing.assert_equal(*(infini.load(proto, threads=n).run(inputs) for n in (1, 7)))


ON_A_SMALL_STACK = """
import threading, infini
from cases import CASES, build_case

def run_all():
    for model, inputs in runs:
        model.run(inputs)
    print("done")

cases = [build_case(op_type, dtypes[0], 1) for op_type, (_, dtypes, *_) in CASES.items()]
runs = [(infini.load(proto, threads=1), inputs) for proto, inputs in cases]
threading.stack_size(128 * 1024)
threading.Thread(target=run_all).start()
"""


def test_every_kernel_runs_on_a_small_stack():
    """It has the size that musl gives a thread."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", ON_A_SMALL_STACK]
    assert subprocess.check_output(command, env=environment, text=True) == "done\n"
