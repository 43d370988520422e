"""ONNX's test data, pipes, dynamic axes, tolerances and progress in the command."""

import os
import pty
import re
import subprocess
import sys
import time
from pathlib import Path

import infini
import numpy as np
import onnx
import pytest
from graphs import assert_close
from infini import _baseline, _timing
from infini.cli import loading, main


@pytest.fixture(autouse=True)
def no_timing(monkeypatch):
    monkeypatch.setattr(_timing, "_time_block", lambda *_: 1e-3)


@pytest.fixture
def case(g, command):
    """The folder "data" has the inputs and the output of difference.onnx, without names."""
    onnx.save(g.model(g.Sub(g.input("a", ["n", 2]), g.input("b", ["n", 2]))), "difference.onnx")
    a, b = g.random(3, 2), g.random(3, 2)
    os.mkdir("data")
    for name, array in {"input_0": a, "input_1": b, "output_0": a - b}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"data/{name}.pb")
    return a, b


def test_test_data_by_folder_number_or_name(command, case):
    a, b = case
    onnx.save_tensor(onnx.numpy_helper.from_array(a, "b"), "named.pb")
    for files, expected in [
        (["data"], a - b),
        (["data/input_1.pb", "data/input_0.pb"], a - b),
        (["a=data/input_1.pb", "named.pb"], b - a),
    ]:
        command("run", "difference.onnx", *(f"--input={file}" for file in files), "-o", "y.npz")
        assert_close(next(iter(np.load("y.npz").values())), expected)
    assert "the speed of" in command("bench", "difference.onnx", "-i", "data", "--vs=onnxruntime")


def test_verify_compares_with_the_outputs_of_test_data(command, case):
    verify = ["verify", "difference.onnx", "-i", "data"]
    assert "agree with the test data" in command(*verify)
    onnx.save_tensor(onnx.numpy_helper.from_array(case[0]), "data/output_0.pb")
    assert "differ from the test data" in command(*verify, status=1)
    assert "agree with the reference" in command(*verify, "--vs", "reference")


def test_bad_test_data(command, case):
    whole = Path("data/input_0.pb").read_bytes()
    for content, text in [(whole[:-3], "no .npy"), (b"\x08\x09" + whole, "damaged")]:
        Path("data/input_0.pb").write_bytes(content)
        error = command("run", "difference.onnx", "-i", "data", status=1)
        assert "input_0.pb" in error
        assert text in error


@pytest.mark.parametrize("action", ["run", "bench --vs onnxruntime --rounds 1", "verify"])
def test_the_model_and_its_inputs_may_be_pipes(case, action):
    pipes = "<(cat difference.onnx) -i a=<(cat data/input_0.pb) -i b=/dev/stdin <data/input_1.pb"
    script = f'"{sys.executable}" -m infini {action} {pipes}'
    assert "a: float32[3, 2]" in subprocess.check_output(["bash", "-c", script], text=True)


def test_a_default_size_is_said_aloud_and_named_after_a_failure(command, g):
    x = g.input("x", ["batch", 1, None])
    onnx.save(g.model(g.Conv(x, g.random(2, 1, 5))), "wide.onnx")
    for action in ("run", "bench", "verify", "profile"):
        error = command(action, "wide.onnx", status=1)
        assert 'size 1 was taken for axis "batch", axis 2 of "x"' in error
        assert "--shape" in error
    assert "size 1" not in command("run", "wide.onnx", "--shape", "1,1,9")
    onnx.save(g.model(g.Neg(x)), "plain.onnx")
    assert 'size 1 was taken for axis 2 of "x";' in command("run", "plain.onnx", "--dim", "batch=2")


def test_bench_chooses_its_tolerance_by_the_types(command, g, monkeypatch):
    monkeypatch.setattr(_baseline, "largest_error", lambda *_: 5e-3)
    x = g.input("x", [4])
    scale = np.float32(0.1), np.int8(0)
    outputs = {
        "plain": g.Neg(x),
        "half": g.Cast(x, to=onnx.TensorProto.FLOAT16),
        "int8": g.DequantizeLinear(g.QuantizeLinear(x, *scale), *scale),
    }
    for name, output in outputs.items():
        onnx.save(g.model(output), f"{name}.onnx")
    assert "--tolerance" in command("bench", "plain.onnx", "--vs", "onnxruntime", status=1)
    for arguments in (["half.onnx"], ["int8.onnx"], ["plain.onnx", "--tolerance", "1e-2"]):
        assert "the speed of" in command("bench", *arguments, "--vs", "onnxruntime")


def test_the_times_of_bench_agree_with_its_ratio(command, linear_path, monkeypatch):
    """The medians of these two lists are equal, and their median ratio is 2."""
    monkeypatch.setattr(_timing, "time_calls", lambda *_: [[1e-6, 2e-6, 9e-6], [2e-6, 5e-6, 1e-6]])
    report = command("bench", linear_path, "--vs", "onnxruntime")
    assert re.findall(r"([\d.]+)(?: ms|x the speed)", report) == ["0.001000", "0.002000", "2.00"]


def test_devices_is_one_line_a_device(command):
    assert len(command("devices").splitlines()) == len(infini.devices()) + 2
    assert "tried /" in command("devices", "--verbose")


def test_progress_is_shown_only_on_a_terminal_and_erased(monkeypatch):
    with loading.showing_progress() as progress:
        assert progress is None
    ours, theirs = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(time, "monotonic", iter([0, 0.5, 3]).__next__)
    with open(theirs, "w") as terminal, open(ours, "rb", buffering=0) as screen:
        monkeypatch.setattr(sys, "stderr", terminal)
        with loading.showing_progress() as progress:
            progress("importing", 1, 9)
            progress("compiling", 2, 7)
        monkeypatch.undo()
        print("end", file=terminal, flush=True)
        assert screen.readline() == b"\r\x1b[Kloading: compiling 2/7, 3 s\r\x1b[Kend\r\n"


@pytest.mark.parametrize(
    ("expected", "text"),
    [
        (np.full(9, 30020, np.int32), "it is 30000, and 30020 in the baseline"),
        (np.full(8, 30000, np.int32), "its shape is [9], and [8] in the baseline"),
    ],
)
def test_verify_wants_integers_equal_and_says_where_they_differ(command, g, capsys, expected, text):
    onnx.save(g.model(g.Cast(g.input("x", [9]), to=onnx.TensorProto.INT32)), "ids.onnx")
    os.mkdir("data")
    for name, array in {"input_0": np.full(9, 30000, np.float32), "output_0": expected}.items():
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"data/{name}.pb")
    assert main(["verify", "ids.onnx", "-i", "data"]) == 1
    assert text in capsys.readouterr().out
    assert "test_data_set_0" in command("verify", "ids.onnx", "-i", ".", status=1)
