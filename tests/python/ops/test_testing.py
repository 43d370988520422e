"""`infini.testing` itself: a faulty kernel must not get past it."""

import subprocess
import sys
from dataclasses import replace

import infini
import numpy as np
import pytest
from infini import ops
from infini.testing import RECORDS, Call, GuardedTensor, Trial, in_place_trials


class Shifted:
    """The same tensor, one element further on."""

    def __init__(self, tensor):
        self.shape, self.dtype, self.device = tensor.shape, tensor.dtype, tensor.device
        self.stride = tensor.stride
        self.data_ptr = lambda: tensor.data_ptr() + tensor.dtype.itemsize


def gives_wrong_values(x, out):
    ops.copy(x, out)


def writes_past_the_output(x, out):
    ops.copy(x, Shifted(out))
    ops.mul(x, x, out)


def overwrites_the_input(x, out):
    ops.mul(x, x, out)
    ops.neg(x, x)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (gives_wrong_values, "2 of 3 elements differ from the reference; the first is 2.0, not 4"),
        (writes_past_the_output, "memory outside a result has changed"),
        (overwrites_the_input, "an input has changed"),
    ],
)
def test_a_trial_finds_a_faulty_kernel(kernel, message):
    square = replace(RECORDS["abs"], reference=np.square)
    trial = Trial(square, Call(np.float32([1, 2, 3])), "float32", "dense", "cpu")
    kernel(*trial.inputs, **trial.outputs)
    with pytest.raises(AssertionError, match=message):
        trial.check()


def test_check_device_does_not_trust_the_cpu(monkeypatch):
    monkeypatch.setattr(ops, "gelu", ops.gelu_tanh)
    failed = [result for result in infini.check_device("cpu") if result.outcome == "failed"]
    assert [result.name for result in failed] == ["gelu"]
    assert "differ from the reference" in failed[0].detail


def test_a_claim_to_work_in_place_needs_a_sample():
    record = replace(RECORDS["where"], in_place=(1, 2))
    with pytest.raises(AssertionError, match="where: argument 2 may be the output, but"):
        in_place_trials(record, "float32", "dense", "cpu")


def test_an_unknown_layout_is_refused():
    with pytest.raises(infini.InputError, match=r"one of aligned, .* but is 'sparse'"):
        GuardedTensor(np.ones(2), "sparse", "cpu")


def test_it_is_imported_on_demand_and_needs_no_test_tools():
    code = """if True:
        import sys, infini
        assert "infini.testing" not in sys.modules
        import infini.testing
        assert not {"pytest", "torch", "onnx"} & {*sys.modules}
    """
    subprocess.run([sys.executable, "-c", code], check=True)
