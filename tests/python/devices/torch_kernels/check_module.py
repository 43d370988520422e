"""The module that calls PyTorch. scripts/check-torch.sh runs these, with --torch."""

import os
import re
import subprocess
import sys
from pathlib import Path

import infini
import numpy as np
import pytest
from graphs import assert_close, assert_fails, baseline_results
from infini import ops
from networks import NETWORKS

ROOT = Path(__file__).parents[4]
BUILD = Path(os.environ["INFINI_MODULE_PATH"]).parent
TORCH_INDEX = 8


def python(code, **variables):
    environment = {**os.environ, **variables}
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False
    )
    return result.returncode, result.stdout + result.stderr


def test_an_operator_without_a_row_runs_on_our_kernels_with_the_reason(g):
    proto = g.model(g.DFT(g.input("x", [1, 8, 1])))
    assert "[fallback: cpu has no dft kernel" in infini.load(proto, prefer="torch").explain()


def test_each_function_that_the_table_calls_is_in_the_installed_pytorch():
    listed = subprocess.check_output(
        ["ldd", "-r", BUILD / "lib" / "libinfini_aten.so"], text=True, stderr=subprocess.STDOUT
    )
    assert "libtorch_cpu" in listed
    assert not re.search("undefined symbol|not found", listed)


def test_our_own_kernels_stay_the_default():
    ops.abs(np.ones(3, np.float32))
    assert ops.last_kernel().startswith("vector")
    assert ops.Clamp.active_implementation_indices("cpu") == [0, 7, TORCH_INDEX]


def test_it_loads_only_on_request_and_the_core_does_not_link_it():
    code = """if True:
        import infini
        assert infini.ops.Abs.active_implementation_indices("cpu") == [0, 7]
        assert "torch" not in open("/proc/self/maps").read()
    """
    assert python(code, LD_PRELOAD="") == (0, "")


@pytest.mark.parametrize("network", NETWORKS)
def test_models_prefer_it(network, device):
    proto, inputs_for = network()
    model = infini.load(proto, device, fallback=False, prefer="torch")
    for size in (12, 5, 12):
        inputs = inputs_for(size)
        assert_close([*model.run(inputs).values()], baseline_results(proto, inputs))
    assert {step.kernel for step in model.steps(inputs) if step.nodes} - {"in place"} == {"aten"}


def test_upsampling_stays_on_it(g, device):
    x = g.ConvTranspose(
        g.input("x", [2, 3, 5, 4]), g.random(3, 2, 3, 2), strides=[2, 3], pads=[1, 0, 0, 1]
    )
    results = [
        g.Resize(x, "", np.float32([1, 1, 2, 0.6]), mode=mode)
        for mode in ("nearest", "linear", "cubic")
    ]
    proto = g.model(*results, g.GridSample(x, g.random(2, 3, 4, 2)))
    model, inputs = infini.load(proto, device, prefer="torch"), {"x": g.random(2, 3, 5, 4)}
    assert_close([*model.run(inputs).values()], baseline_results(proto, inputs))
    steps = {(step.op, step.kernel) for step in model.steps(inputs)}
    assert {(op, "aten") for op in ("overlap_add", "resize_axis", "grid_sample")} <= steps


def test_a_float16_matmul_may_pass_its_range_before_alpha():
    a = np.full((64, 64), 40, np.float16)
    product = ops.gemm(a, a, alpha=0.125, implementation_index=TORCH_INDEX)
    assert (product == 12800).all()


def test_a_large_integer_exponent_keeps_its_parity(g):
    proto = g.model(g.Pow(g.input("x", [3]), np.int64([2**24 + 1, 2**24 + 2, -(2**24) - 1])))
    model = infini.load(proto, prefer="torch")
    (y,) = model.run({"x": np.float32([-2, -1, -1])}).values()
    assert (y.tolist(), model.steps()[0].kernel) == ([-np.inf, 1, -1], "aten")


def test_what_it_declines_runs_on_our_kernels_with_the_reason(g):
    model = infini.load(g.model(g.Add(g.input("x", [2], np.uint32), np.uint32(1))), prefer="torch")
    assert "[fallback: aten: does not take uint32]" in model.explain()
    assert_fails(lambda: infini.load(b"", prefer="jax"), 'prefer must be None or "torch"')


def test_another_release_of_pytorch_is_an_error():
    other = BUILD / "sim" / "torch" / "libtorch_cpu.so"
    code = f"import ctypes, infini; ctypes.CDLL('{other}'); infini._core.load_torch_module()"
    status, output = python(code)
    assert status == 1
    assert re.search(
        r"infini.UnsupportedError: .*built for PyTorch 2\.\d+\.\d+, but this process has 1.2.3",
        output,
    )


def test_a_device_that_it_does_not_serve_is_an_error():
    root = ROOT / "build" / "release" / "sim" / "cambricon"
    code = """if True:
        import infini
        infini.load_torch()
        infini.ops.abs(infini.DeviceArray([1.0], "cambricon"), implementation_index=8)
    """
    status, output = python(code, NEUWARE_HOME=str(root))
    assert status == 1
    assert 'infini.UnsupportedError: abs: aten: this PyTorch has no "mlu" device' in output


def test_it_serves_a_device_without_kernels_by_itself_and_in_order(device):
    if device == "cpu":
        pytest.skip("it is for the plug-in")
    x = infini.DeviceArray(np.float32([1, -2]), device)
    assert ops.exp(ops.neg(x, fallback=False), fallback=False).numpy() == pytest.approx(
        np.exp([-1, 2])
    )
    assert ops.last_kernel() == "aten"
    assert_fails(
        lambda: ops.abs(infini.DeviceArray([1.0], f"{device}:1")),
        "PyTorch has 1",
        f"not {device}:1",
    )


def test_the_callers_settings_of_pytorch_do_not_reach_it():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    a, b = torch.randn(2, 64, 64, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        product = ops.matmul(a, b, implementation_index=TORCH_INDEX)
    torch.testing.assert_close(product, a @ b)
