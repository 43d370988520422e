"""Processes and signals. bench/models/scaling.py measures memory and idle time."""

import copy
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys

import infini
import numpy as np
import onnx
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


@pytest.fixture
def split_path(linear, tmp_path):
    """The model, with its weights in the file "data" beside it."""
    path = tmp_path / "model.onnx"
    onnx.save(linear[0], path, save_as_external_data=True, location="data", size_threshold=0)
    return path


@pytest.mark.parametrize("name", ["model.onnx", "data"])
@pytest.mark.parametrize("is_pickled_first", [False, True])
def test_a_pickled_model_notices_a_change_that_keeps_size_and_time(
    split_path, name, is_pickled_first
):
    model, changed = infini.load(split_path), split_path.with_name(name)
    if is_pickled_first:
        pickle.dumps(model)
    before, content = changed.stat(), changed.read_bytes()
    changed.write_bytes(content[::-1] if name == "data" else content.replace(b"Relu", b"Tanh"))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_fails(lambda: pickle.dumps(model), "cannot pickle", f'{name}" has changed')


def test_a_pool_reports_a_model_that_it_cannot_send(g, split_path):
    model = infini.load(split_path, threads=1)
    split_path.with_name("data").unlink()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        task = pool.apply_async(model.run, [{"x": g.random(1, 4)}])
        assert_fails(lambda: task.get(timeout=60), "cannot pickle", "load it again")


def test_a_new_mode_or_time_does_not_matter_after_the_first_pickling(g, linear, split_path):
    model, x = infini.load(split_path), g.random(2, 4)
    pickle.dumps(model)
    split_path.chmod(0o400)
    os.utime(split_path.with_name("data"), (0, 0))
    assert_close(pickle.loads(pickle.dumps(model)).run({"x": x})["y"], linear[1](x))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_model_needs_no_file(g, linear, split_path, duplicate):
    model, x = infini.load(split_path), g.random(2, 4)
    split_path.unlink()
    assert_close(duplicate(model).run({"x": x})["y"], linear[1](x))


def test_a_pickled_model_notices_a_write_to_a_mapped_file(split_path):
    weights = np.memmap(split_path.with_name("data"), np.float32)
    weights[0] = 1  # Only the first write to a page changes the file's times.
    pickled = pickle.dumps(infini.load(split_path))
    weights[0] = 2
    assert_fails(lambda: pickle.loads(pickled), 'data" has changed')


def test_a_pickled_model_accepts_copies_of_its_files(g, linear, split_path, monkeypatch):
    monkeypatch.chdir(split_path.parent)
    pickled = pickle.dumps(infini.load(split_path.name))
    for name in ("model.onnx", "data"):
        os.replace(shutil.copy(name, "copy"), name)
    monkeypatch.chdir("..")
    x = g.random(2, 4)
    assert_close(pickle.loads(pickled).run({"x": x})["y"], linear[1](x))
    split_path.with_name("data").unlink()
    assert_fails(lambda: pickle.loads(pickled), 'data" has changed')


INTERRUPTED_LOAD = """
import os, signal, sys, infini
signal.signal(signal.SIGALRM, signal.default_int_handler)
descriptors = os.listdir("/proc/self/fd")
try:
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    infini.load(sys.argv[1])
except KeyboardInterrupt:
    print("interrupted", os.listdir("/proc/self/fd") == descriptors)
"""


def test_ctrl_c_ends_a_load(g, tmp_path):
    x = g.constant(np.ones((128, 128), np.int16))  # Its products have no tuned kernel.
    for _ in range(250):
        x = g.MatMul(x, x)
    # A load that gets to its end is an Error.
    (tmp_path / "model.onnx").write_bytes(g.model(g.Add(x, 1.0)).SerializeToString())
    command = [sys.executable, "-c", INTERRUPTED_LOAD, tmp_path / "model.onnx"]
    assert subprocess.check_output(command, text=True) == "interrupted True\n"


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
