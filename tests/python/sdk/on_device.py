"""Run by test_simulated_devices.py, in a process that has one simulated SDK."""

import ctypes
import gc
import os

import infini
import numpy as np
import pytest
from infini import DeviceArray, ops

NAME = os.environ["INFINI_TEST_DEVICE"]
DEVICE = f"{NAME}:1"


@pytest.fixture
def sdk():
    """The simulator's own controls. Nothing may be left on it after a test."""
    library = ctypes.CDLL(infini._core.device_status(NAME)[3])
    yield library
    gc.collect()
    assert library.sim_count(b"live objects") == 0


def copies(sdk):
    return np.array([sdk.sim_count(b"upload"), sdk.sim_count(b"download")])


def load(model, share):
    with pytest.warns(infini.FallbackWarning, match=share) as caught:
        loaded = infini.load(model, device=DEVICE)
    assert len(caught) == 1
    return loaded


@pytest.fixture
def network(g):
    """Layers on either side of a Concat, and an input for it."""
    x = g.input("x", ["n", 3, 8, 8])
    parts = [g.Relu(g.Conv(x, g.random(4, 3, size, size), pads=[size // 2] * 4)) for size in (1, 3)]
    pooled = g.Flatten(g.GlobalAveragePool(g.Conv(g.Concat(*parts, axis=1), g.random(6, 8, 1, 1))))
    return g.model(g.Softmax(g.Gemm(pooled, g.random(6, 5), g.random(5)))), {
        "x": g.random(2, 3, 8, 8)
    }


def test_any_device_passes_the_check(sdk):
    results = infini.check_device(DEVICE)
    assert [result for result in results if result.outcome == "failed"] == []
    assert all(result.detail.startswith("cpu:") for result in results if result.part == "operator")


def test_any_device_exports_copies_through_dlpack(sdk, g):
    values = g.random(3, 5).T
    array = DeviceArray(values, DEVICE)
    np.testing.assert_array_equal(np.from_dlpack(array, device="cpu"), values)
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(array, device="cpu", copy=False)
    if NAME != "nvidia":  # DLPack has no number for the others.
        return

    class Copied:
        def __init__(self, source, **options):
            self.__dlpack__ = lambda max_version: source.__dlpack__(copy=True, **options)

    for index in (0, 1):
        target = DeviceArray.empty(values.shape, values.dtype, f"{NAME}:{index}")
        ops.copy(Copied(array, dl_device=(2, index)), target, fallback=True)
        np.testing.assert_array_equal(target.numpy(), values)
    ops.neg(array, Copied(array), fallback=True)
    np.testing.assert_array_equal(array.numpy(), values)


def test_any_device_runs_a_model_with_no_copy_at_all(sdk, network):
    proto, inputs = network
    before = copies(sdk)
    model = load(proto, r"7 of 7 steps \(100%\)")
    np.testing.assert_equal(model.run(inputs), infini.load(proto).run(inputs))
    assert list(copies(sdk) - before) == [0, 0]
    assert f"[fallback: {NAME} has no conv kernel]" in model.explain()
    with pytest.raises(infini.UnsupportedError, match="fallback is off"):
        infini.load(proto, device=DEVICE, fallback=False)


def test_any_device_survives_failures_of_an_eager_call(sdk):
    x = DeviceArray(np.arange(4.0), DEVICE)
    with pytest.raises(
        infini.UnsupportedError, match=f"fallback is off, and {NAME} has no neg kernel"
    ):
        ops.neg(x, x, fallback=False)
    with pytest.warns(infini.FallbackWarning, match=f"neg falls back from {DEVICE} to the CPU"):
        assert ops.neg(x).numpy().tolist() == [0, -1, -2, -3]
    for action in (b"download", b"upload"):
        sdk.sim_fail(action, 0)
        with pytest.raises(infini.DeviceError, match=rf"^neg: \w+ failed with {NAME} code -?\d+"):
            ops.neg(x, x)
    ops.neg(x, x, fallback=True)
    assert x.numpy().tolist() == [0, -1, -2, -3]


def test_one_kernel_makes_copies_only_at_its_borders(sdk, network):
    proto, inputs = network
    before = copies(sdk)
    model = load(proto, r"6 of 7 steps \(85%\)")
    assert [(s.kernel, s.device) for s in model.steps() if s.op == "concat"] == [
        ("example.copies", DEVICE)
    ]
    for run in (1, 2):
        np.testing.assert_equal(model.run(inputs), infini.load(proto).run(inputs))
        assert list(copies(sdk) - before) == [2 * run, run]


@pytest.mark.parametrize(
    "action", [b"stream", b"allocation", b"upload", b"local copy", b"download"]
)
def test_one_kernel_and_a_failure_in_mid_run(sdk, network, action):
    proto, inputs = network
    model = load(proto, "85%")
    sdk.sim_fail(action, 0)
    with pytest.raises(
        infini.OutOfMemoryError if action == b"allocation" else infini.DeviceError,
        match=r"failed with kunlun code -(705|808) \(XPUERR_",
    ) as failure:
        model.run(inputs)
    assert failure.value.vendor_code in (-705, -808)
    assert sdk.sim_count(b"live objects") == 0
    np.testing.assert_equal(model.run(inputs), infini.load(proto).run(inputs))


def test_one_kernel_serves_eager_calls_in_the_layouts_that_it_takes(sdk):
    rows = np.arange(6.0).reshape(2, 3)
    for array, kernel in [
        (rows, "example.copies"),
        (np.asfortranarray(rows), f"cpu:copy.{infini.cpu_instruction_set()}"),
    ]:
        x, out = DeviceArray(array, DEVICE), DeviceArray(np.zeros((2, 6)), DEVICE)
        ops.cat([x, x], 1, out, fallback=True)
        assert ops.last_kernel() == kernel
        assert np.array_equal(out.numpy(), np.hstack([rows, rows]))
