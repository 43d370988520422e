"""The `infini` command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import infini
import numpy as np
import onnx
import pytest
from graphs import assert_close
from infini import _baseline, _timing
from infini.cli import main
from infini.cli.profile import with_median_times


@pytest.fixture
def two_inputs(g, tmp_path):
    g.Add(g.input("a", ["n", 2]), g.Cast(g.input("b", ["n", 1], np.int64), to=1))
    g.nodes[-1].output[0] = "file"
    onnx.save(g.model("file"), tmp_path / "two.onnx")
    return "two.onnx"


@pytest.mark.parametrize("argument", ["x.npy", "x=x.npy", "x.npz"])
def test_run_reads_and_writes_arrays(g, command, linear, linear_path, argument):
    x = g.random(5, 4)
    np.save("x.npy", x)
    np.savez("x.npz", x=x)
    assert "y: float32[5, 3]" in command("run", linear_path, "-i", argument, "-o", "out.npz")
    assert_close(np.load("out.npz")["y"], linear[1](x))


def test_run_states_the_shapes_of_random_inputs(command, linear_path, two_inputs):
    assert "x: float32[1, 4] (random)" in command("run", linear_path)
    assert "y: float32[7, 3]" in command("run", linear_path, "--shape", "7,4")
    assert "b: int64[6, 1] (random)" in command("run", two_inputs, "--dim", "n=6", "-o", "1.npz")
    assert "y: float32[7, 3]" in command("run", linear_path, "--shape", "(7, 4,)")
    command("run", two_inputs, "--shape", "a=6x2", "--shape", "b=6,1", "-o", "2.npz")
    np.testing.assert_array_equal(np.load("1.npz")["file"], np.load("2.npz")["file"])


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["-i", "a.npy"], "--input NAME=a.npy"),
        (["-i", "a=a.npy"], '"b" is missing'),
        (["-i", "A=a.npy"], 'no input "A"'),
        (["-i", "a=a.npy", "-i", "a.npz"], "twice"),
        (["-i", "absent.npz"], "check the path"),
        (["-i", "two.onnx"], "numpy.save"),
        (["--shape", "a=two"], "bad --shape"),
        (["--shape", "a=1,2", "--shape", "a=2,2"], "two shapes"),
        (["--shape", "c=1"], 'no input "c"'),
        (["--shape", "a=1,3"], "give axis 1 the size 2"),
        (["--dim", "m=3"], "named axes are: n"),
        (["--dim", "n=99999999999999"], "too large"),
        (["-o", "two.onnx"], "must end in .npz"),
        (["-o", "absent/out.npz"], "cannot write"),
        (["-i", "a.npz", "--shape", "b=1,1", "-o", "a.npz"], "also an input"),
        (["--device", "tpu"], "unknown device"),
        (["--device", "\udcff"], "unknown device"),
    ],
)
def test_a_fault_is_one_message(g, command, two_inputs, arguments, text):
    np.save("a.npy", g.random(1, 2))
    np.savez("a.npz", a=g.random(1, 2))
    (message,) = command("run", two_inputs, *arguments, status=1).splitlines()
    assert text in message


def test_inspect(command, linear_path):
    summary = command("inspect", linear_path)
    assert "x: float32[batch, 4]" in summary
    assert f"gemm.{infini.cpu_instruction_set()}" in summary
    assert "MatMul n0 + Add n1 + Relu n2" in command("inspect", linear_path, "--steps")


def test_bench(command, linear_path, monkeypatch):
    monkeypatch.setattr(_timing, "_time_block", lambda engine, *_: len(engine()) / 500)
    assert "2.000 ms" in command("bench", linear_path, "--rounds", "1")
    assert "1.00x the speed of onnxruntime" in command("bench", linear_path, "--vs", "onnxruntime")


@pytest.mark.parametrize("other", [[1, 2.1], [1, np.nan], [1, 2, 3]])
def test_engines_that_disagree_are_not_timed(other):
    with pytest.raises(infini.Error, match="differ"):
        _baseline.require_agreement([np.array([1, 2.0])], [np.array(other)], 1e-3)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_relative_error_does_not_depend_on_the_scale(scale):
    actual, expected = np.array([3.0, 5.0]) * scale, np.array([3.0, 4.0]) * scale
    assert _baseline.relative_error(actual, expected) == pytest.approx(0.2)


def run_process(*arguments, **environment):
    return subprocess.run(
        arguments, capture_output=True, text=True, env=os.environ | environment, check=False
    )


def test_the_installed_command_and_the_instruction_set_variable(linear_path):
    script = Path(sys.executable).with_name("infini")
    result = run_process(script, "inspect", linear_path, INFINI_CPU_ISA="portable")
    assert (result.returncode, "gemm.portable" in result.stdout) == (0, True)
    result = run_process(script, "run", linear_path, INFINI_CPU_ISA="mmx")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith('infini: INFINI_CPU_ISA is "mmx"')


def saved(g, tmp_path, *outputs):
    (tmp_path / "model.onnx").write_bytes(g.model(*outputs).SerializeToString())
    return "model.onnx"


@pytest.mark.parametrize("baseline", ["reference", "onnxruntime"])
def test_verify_compares_values_inside_a_fused_model(g, command, tmp_path, baseline):
    x = g.Relu(g.Conv(g.input("x", ["n", 3, 8, 8]), g.random(4, 3, 3, 3), g.random(4)))
    y = g.SplitToSequence(g.Softmax(g.Transpose(x)))
    assert "3 value(s) agree" in command("verify", saved(g, tmp_path, y), "--vs", baseline)


def test_verify_names_the_first_node_that_differs(g, command, tmp_path, capsys):
    """In float32, the ones are lost beside 1e9. The reference sums in float64."""
    column = np.float32([1e9, *[1] * 30, -1e9])[:, None]
    product = g.MatMul(g.Clip(g.input("x", [8, 32]), 1.0, 1.0), column)
    path = saved(g, tmp_path, g.Sqrt(g.Relu(product)))
    assert main(["verify", path]) == 1
    captured = capsys.readouterr()
    assert 'first difference: Sqrt (node "n3")' in captured.out
    assert 'MatMul (node "n1") + Relu (node "n2") + Sqrt (node "n3")' in captured.out
    assert "differ from the reference" in captured.err


def test_profile_marks_the_steps_on_a_reference_kernel(command, g, tmp_path):
    path = tmp_path / "det.onnx"
    path.write_bytes(g.model(g.Det(g.Tanh(g.input("x", [3, 3])))).SerializeToString())
    lines = command("profile", path).splitlines()
    assert {"reference *" in line for line in lines if "determinant" in line} == {True}
    assert {"*" in line for line in lines if "tanh" in line} == {False}
    assert any(line.startswith("* 1 step(s) have no tuned kernel") for line in lines)


def test_profile_takes_the_median_of_each_step():
    def run(*times):
        return [infini.Step("add", "vector", "cpu:0", (), "", "", time) for time in times]

    runs = [run(9, 1), run(2, 7), run(1, 2), run(50)]
    assert [step.milliseconds for step in with_median_times(runs[0], runs)] == [2, 2]


def test_profile_gives_a_table_and_a_trace(command, linear_path, tmp_path):
    text = command("profile", linear_path, "--dim", "batch=50", "--trace", "trace.json")
    assert "GFLOP/s" in text
    assert "MatMul n0 + Add n1 + Relu n2" in text
    (event,) = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (event["name"], event["ph"], event["args"]["operations"]) == (
        "matmul",
        "X",
        2 * 50 * 4 * 3,
    )
    assert "must end in .json" in command("profile", linear_path, "--trace", linear_path, status=1)
