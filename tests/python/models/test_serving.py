"""Processes and signals. bench/scaling.py measures memory and idle time."""

import multiprocessing
import pickle
import signal
import subprocess
import sys

import infini
import numpy as np
import pytest
from graphs import assert_close, assert_fails


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_runs_a_model(g, linear, linear_path, method):
    model = infini.load(linear_path, threads=2)
    batches = [g.random(count, 4) for count in (5000, 1, 70)]
    model.run({"x": batches[0]})  # Starts the threads, which a forked child lacks.
    with multiprocessing.get_context(method).Pool(2) as pool:
        for x, outputs in zip(
            batches, pool.map(model.run, [{"x": x} for x in batches]), strict=True
        ):
            assert_close(outputs["y"], linear[1](x))
        assert_fails(lambda: pool.apply(model.run, [{}]), '"x" is missing')


def test_a_pickled_model_is_never_another_one(linear, linear_path):
    pickled = pickle.dumps(infini.load(linear_path, threads=1))
    assert pickle.loads(pickled).threads == 1
    linear_path.write_bytes(linear_path.read_bytes() + b"\x12\0")
    assert_fails(lambda: pickle.loads(pickled), "has changed")
    assert_fails(lambda: pickle.dumps(infini.load(linear[0])), "from a path")


INTERRUPTED = """
import sys, threading, infini
model = infini.load(sys.argv[1])
threading.Timer(0.2, lambda: print("running", flush=True)).start()
try:
    model.run({"n": 2**62})
except KeyboardInterrupt:
    print(*model.run({"n": 3}).values())
"""


def test_ctrl_c_ends_a_run_and_leaves_the_model_usable(g, tmp_path):
    body = g.inner("b")
    inputs = body.input("i", [], np.int64), body.input("go", [], bool), body.input("v", [])
    y = g.Loop(g.input("n", [], np.int64), "", 0.0, body=body.graph("go", body.Add(inputs[2], 1.0)))
    (tmp_path / "model.onnx").write_bytes(g.model(y).SerializeToString())
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED, tmp_path / "model.onnx"],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "3.0\n"
        finally:
            child.kill()
