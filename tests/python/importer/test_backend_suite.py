"""ONNX's own backend tests. Each expected failure is listed with its reason, and must fail."""

import copy
import re
import unittest
import warnings

import infini
import numpy as np
import onnx.backend.test
import pytest
from expected_failures import CPU_ONLY, REFUSED, WRONG_EXPECTATION
from infini import onnx_backend


def seeded(model):
    """Without a seed, a draw would now and then be the very one that a case must not match."""
    model = copy.deepcopy(model)
    for node in model.graph.node:
        draws = node.op_type == "Bernoulli" or node.op_type.startswith("Random")
        if draws and all(attribute.name != "seed" for attribute in node.attribute):
            node.attribute.append(onnx.helper.make_attribute("seed", 1.0))
    return model


class Strict(onnx_backend.Backend):
    device, prefer = "CPU", None

    @classmethod
    def prepare(cls, model, device="CPU"):
        return super().prepare(seeded(model), Strict.device, prefer=Strict.prefer)

    @classmethod
    def is_compatible(cls, *_, **__):
        return True  # Or the runner would skip a model that does not load.


def cases(backend, *kinds):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Making the cases overflows on purpose.
        classes = onnx.backend.test.BackendTest(backend, __name__).test_cases
    return {
        name.removeprefix("test_").removesuffix("_cpu"): getattr(case(name), name)
        for case in (classes[f"OnnxBackend{kind}ModelTest"] for kind in kinds)
        for name in vars(case)
        if name.endswith("_cpu")
    }


SUITE = cases(Strict, "Node", "Simple")


@pytest.mark.filterwarnings("ignore::infini.FallbackWarning")
@pytest.mark.parametrize("name", SUITE)
def test_case(name, device, prefer, monkeypatch):
    if name in CPU_ONLY and device != "cpu":
        pytest.skip("a device rounds to float16 after each node, which is too coarse for it")
    monkeypatch.setattr(Strict, "prefer", prefer)
    monkeypatch.setattr(Strict, "device", device)
    try:
        if name in REFUSED:
            with pytest.raises(infini.Error, match=re.escape(REFUSED[name])):
                SUITE[name]()
            pytest.xfail(f"refused: {REFUSED[name]}")
        if name in WRONG_EXPECTATION:
            with pytest.raises((AssertionError, TypeError)):
                SUITE[name]()
            pytest.xfail(WRONG_EXPECTATION[name])
        SUITE[name]()
    except unittest.SkipTest as skipped:
        pytest.fail(f"skipped: {skipped}")


def test_every_expected_failure_is_a_case():
    assert not (REFUSED.keys() | WRONG_EXPECTATION.keys() | CPU_ONLY) - SUITE.keys()


def test_the_interface(linear, g):
    proto, function = linear
    x = g.random(2, 4)
    prepared = infini.onnx_backend.prepare(proto, threads=1)
    for inputs in (x, [x], {"x": x}):
        np.testing.assert_allclose(prepared.run(inputs)["y"], function(x), rtol=1e-5)
    with pytest.raises(infini.Error, match="takes 1 input"):
        prepared.run([x, x])
    (y,) = onnx_backend.run_node(onnx.helper.make_node("Neg", ["a"], ["b"]), [x])
    np.testing.assert_array_equal(y, -x)
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA:99")
    assert onnx_backend.is_compatible(proto)
    assert not onnx_backend.is_compatible(g.model(g.Frobnicate()))
