"""Exchanges between ranks: from Python, as InfiniTensor's nodes, and when a rank fails."""

import os
import signal
import subprocess
import sys
import time
import warnings

import infini
import ml_dtypes
import numpy as np
import pytest
from graphs import Graph, assert_fails
from launching import SIMULATED, assert_passes, environment, launch, python_calling, simulated
from pyinfinitensor import backend
from pyinfinitensor.onnx import OnnxStub

REDUCTIONS = {"sum": np.sum, "product": np.prod, "max": np.max, "min": np.min, "mean": np.mean}
NODES = {"Sum": np.sum, "Prod": np.prod, "Max": np.max, "Min": np.min, "Avg": np.mean}


def everyones(size, *shape, dtype=np.float32):
    """Small whole numbers, whose sums and products every type holds."""
    return np.random.default_rng(0).integers(1, 5, (size, *shape)).astype(dtype)


def exchange_arrays():
    group = infini.distributed.init()
    rank, size = group.rank, group.size
    for dtype in (np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.int8, np.uint32):
        values = everyones(size, size, 7, dtype=dtype)
        if values.dtype.kind not in "iu":
            values[0, :, 0] = values[-1, :, 1] = np.nan
        for name, reduce in REDUCTIONS.items():
            expected = np.float64(reduce(np.float64(values), axis=0).astype(dtype))
            np.testing.assert_array_equal(
                np.float64(group.all_reduce(values[rank].T, name)), expected.T
            )
            np.testing.assert_array_equal(
                np.float64(group.reduce_scatter(values[rank], name)), expected[rank]
            )
    for values in (everyones(size, 300_000), everyones(size) > 2, everyones(size, 0)):
        np.testing.assert_array_equal(group.all_gather(values[rank]), values, strict=True)
        np.testing.assert_array_equal(group.broadcast(values[rank], 1), values[1])
        if rank == 1:
            group.send(values[1], 0)
        if rank == 0:
            np.testing.assert_array_equal(
                group.receive(values.shape[1:], values.dtype, 1), values[1]
            )

    assert_fails(lambda: group.all_reduce(np.zeros((2, 3) if rank else (3, 2))), "[2, 3]", "[3, 2]")
    assert_fails(lambda: group.all_reduce([1], "max" if rank else "sum"), "(max)", "(sum)")
    assert_fails(lambda: group.broadcast([1], size), "no rank")
    assert_fails(lambda: group.all_reduce([True]), "bool")
    assert group.all_reduce(1) == size


@pytest.mark.parametrize("ranks", [2, 3])
def test_arrays(ranks):
    assert_passes(ranks, exchange_arrays)


def model_with_nodes(size):
    g = Graph(opset=18)
    x = g.input("x", [2, 3])
    turned = g.Transpose(x)
    g.AllReduceSum(g.constant(np.float32([1, 2])))  # Neither folded nor dropped.
    g.Send(turned, outputs=0, source=1, destination=0)
    return g.model(
        g.Recv(source=1, destination=0, shape=[3, 2], dataType=1),
        g.ReduceSum(x, communicator=0, noop_with_empty_axes=1),
        g.Broadcast(turned, root=1),
        *(getattr(g, f"AllReduce{name}")(x) for name in NODES),
        *g.AllGather(x, outputs=size),
    )


def assert_results_of_nodes(results, values, rank):
    expected = [values[1].T * (rank == 0), values.sum(0), values[1].T]
    expected += [reduce(values, axis=0) for reduce in NODES.values()]
    for actual, wanted in zip(results, [*expected, *values], strict=True):
        np.testing.assert_array_equal(actual, wanted)


def run_nodes(device):
    group = infini.distributed.init(30)
    values = everyones(group.size, 2, 3)
    warnings.simplefilter("ignore", infini.FallbackWarning)
    model = infini.load(model_with_nodes(group.size), device, group=group)
    assert_results_of_nodes(model.run({"x": values[group.rank]}).values(), values, group.rank)
    steps = [step for step in model.steps() if step.kernel == "group"]
    assert [step.op for step in steps] == [
        *("all_reduce", "send", "receive", "all_reduce", "broadcast"),
        *["all_reduce"] * 5,
        "all_gather",
    ]
    assert {step.device for step in steps} == {f"{device}:{0 if device == 'cpu' else group.rank}"}


@pytest.mark.parametrize("sdk", ["cpu", "ascend"])
def test_infinitensors_nodes(sdk):
    assert_passes(2, run_nodes, sdk, **({} if sdk == "cpu" else simulated(sdk)))


@pytest.mark.skipif(not (SIMULATED / "nvidia/lib64/libnccl.so.2").exists(), reason="needs nccl.h")
def test_the_same_on_a_simulated_nccl(tmp_path):
    assert_passes(2, run_nodes, "nvidia", **simulated("nvidia"), TMPDIR=str(tmp_path))
    assert len([*tmp_path.glob("nccl-*")]) == 1


def run_as_infinitensor():
    rank, size = int(os.environ["PMI_RANK"]), 2
    runtime, values = backend.cpu_runtime(), everyones(size, 2, 3)
    assert_fails(lambda: runtime.init_comm("job", 3, rank), "mpiexec -n 3")
    runtime.init_comm("job", size, rank)
    stub = OnnxStub(model_with_nodes(size), runtime)
    stub.inputs["x"].copyin_numpy(values[rank])
    stub.run()
    assert_results_of_nodes([y.copyout_numpy() for y in stub.outputs.values()], values, rank)

    handler = backend.GraphHandler(runtime)
    x = handler.tensor([2, 3], 1)
    handler.send(handler.allReduceMax(x, None), 0, 1, None)
    results = [handler.recv(None, 0, 1, [2, 3], 1, None), handler.broadcast(x, None, 1)]
    results += handler.allGather(x, None, size)
    x.copyin_numpy(values[rank])
    handler.run()
    expected = [values.max(0) * (rank == 1), values[1], *values]
    np.testing.assert_array_equal([y.copyout_numpy() for y in results], expected)


def test_init_comm():
    assert_passes(2, run_as_infinitensor)


def wait_after(failure):
    assert_fails(failure)
    time.sleep(600)


def fail_on_rank_1(how):
    group = infini.distributed.init(timeout=1 if how == "stalls" else 600)
    g = Graph()
    picked = g.Gather(g.random(3), g.input("index", [1], np.int64))
    model = infini.load(g.model(g.AllReduceSum(picked)))
    assert_fails(lambda: model.run({"index": [3]}), "3")  # On all ranks, so they stay in step.
    model.run({"index": [0]})
    if how == "has_a_bad_argument":
        return (
            group.barrier() if group.rank == 0 else wait_after(lambda: group.all_reduce(1, "sun"))
        )
    if group.rank == 0:
        return model.run({"index": [0]}) if how != "raises_alone" else time.sleep(600)
    if how == "fails":
        assert_fails(lambda: model.run({"index": [3]}))
    if how == "is_killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "raises_alone":
        raise ValueError("a fault of its own")
    return None if how == "exits" else time.sleep(600)


@pytest.mark.parametrize(
    ("how", "text"),
    [
        ("exits", "rank 1 has exited"),
        ("fails", "rank 1 failed: Gather"),
        ("has_a_bad_argument", "rank 1 failed"),
        ("stalls", "rank 0 waited 1 seconds"),
        ("raises_alone", "a fault of its own"),
        ("is_killed", ""),
    ],
)
def test_a_rank_that_fails_ends_the_others(how, text):
    result = launch(2, *python_calling(fail_on_rank_1, how))
    assert result.returncode != 0
    assert text in result.stderr


@pytest.mark.parametrize(
    ("before", "variables", "text"),
    [
        ("", {}, "rank 0 of 1"),
        ("sys.prefix = '/nowhere'", {}, "pip install"),
        ("", {"OMPI_COMM_WORLD_SIZE": "4"}, "use the mpiexec that came with"),
    ],
)
def test_without_the_right_mpi(before, variables, text):
    code = f"import infini, sys\n{before}\nprint(infini.distributed.init())"
    result = subprocess.run(
        [sys.executable, "-c", code],
        env=environment(**variables),
        capture_output=True,
        text=True,
        check=False,
    )
    assert text in result.stdout + result.stderr
