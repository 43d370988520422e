import ctypes
import os
import warnings

import graphs
import infini
import numpy as np
import pytest
from infini.cli import main


def pytest_addoption(parser):
    parser.addoption("--devices", nargs="+", default=["cpu"], help="where records and models run")
    parser.addoption("--torch", action="store_true", help="run them on PyTorch's kernels")


def pytest_configure(config):
    prefer = "torch" if config.getoption("torch") else None
    if prefer:
        infini.load_torch()
        if plugin := os.environ.get("INFINI_TEST_TORCH_PLUGIN"):
            ctypes.CDLL(plugin)
    devices = [name for name in config.getoption("devices") if prefer or name != "cpu"]
    graphs.further_options = [{"device": name, "prefer": prefer} for name in devices]


@pytest.fixture(scope="session")
def prefer(request):
    return "torch" if request.config.getoption("torch") else None


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", metafunc.config.getoption("devices"), indirect=True)


@pytest.fixture(scope="session")
def device(request):
    """The name of one of --devices. A test is skipped if that is not present."""
    statuses = {status.name: status for status in infini.devices()}
    if request.param not in statuses:
        pytest.exit(
            f"--devices takes {', '.join(statuses)}", returncode=pytest.ExitCode.USAGE_ERROR
        )
    if statuses[request.param].count == 0:
        pytest.skip(f"{request.param}: {statuses[request.param].reason}")
    return request.param


@pytest.fixture
def load(device, prefer):
    """`infini.load` on the device under test."""

    def load_there(model, threads=2, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", infini.FallbackWarning)
            return infini.load(model, device, threads, prefer=prefer, **options)

    return load_there


@pytest.fixture
def on_cpu(device, prefer):
    """Whether `load` uses Infini's own CPU kernels."""
    return device == "cpu" and prefer is None


@pytest.fixture
def g():
    return graphs.Graph()


@pytest.fixture
def linear():
    """y = relu(x @ w + 1) for x of shape [batch, 4], and the same function in NumPy."""
    graph = graphs.Graph()
    weight = graph.random(4, 3)
    graph.Relu(graph.Add(graph.MatMul(graph.input("x", ["batch", 4]), weight), 1.0))
    graph.nodes[-1].output[0] = "y"
    return graph.model("y"), lambda x: np.maximum(np.asarray(x, np.float32) @ weight + 1, 0)


@pytest.fixture
def linear_path(linear, tmp_path):
    path = tmp_path / "a model é.onnx"
    path.write_bytes(linear[0].SerializeToString())
    return path


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `infini` in an empty folder, and gives its report, or else its error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run
