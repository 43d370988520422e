"""The `infini` command."""

import os
import subprocess
import sys
from pathlib import Path

import infini
import numpy as np
import onnx
import pytest
from graphs import assert_close
from infini import _timing
from infini.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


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
        (["--shape", "c=1"], 'no input "c"'),
        (["--shape", "a=1,3"], "give axis 1 the size 2"),
        (["--dim", "m=3"], "named axes are: n"),
        (["--dim", "n=99999999999999"], "too large"),
        (["-o", "two.onnx"], "must end in .npz"),
        (["-o", "absent/out.npz"], "cannot write"),
        (["-i", "a.npz", "--shape", "b=1,1", "-o", "a.npz"], "also an input"),
        (["--device", "tpu"], "unknown device"),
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
    monkeypatch.setattr(_timing, "time_block", lambda engine, seconds=0: len(engine()) / 500)
    assert "2.000 ms" in command("bench", linear_path, "--rounds", "1")
    assert "1.00x the speed of onnxruntime" in command("bench", linear_path, "--vs", "onnxruntime")


@pytest.mark.parametrize("other", [[1, 2.1], [1, np.nan], [1, 2, 3]])
def test_engines_that_disagree_are_not_raced(other):
    with pytest.raises(infini.Error, match="differ"):
        _timing.race(lambda: [np.array([1, 2.0])], lambda: [np.array(other)], 1, 1e-3)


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
