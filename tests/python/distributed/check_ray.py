"""The examples for Ray, on a cluster of this machine alone."""

import json
import runpy
import socket
import sys
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import ray
from ray import serve

EXAMPLES = Path(__file__).parents[3] / "examples/ray"


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # So it listens on loopback alone.
        ray.init(address="local", num_cpus=5, include_dashboard=False, _node_ip_address="127.0.0.1")
        yield
        ray.shutdown()


def test_batch_inference(linear, linear_path, tmp_path, monkeypatch):
    x = np.random.default_rng(0).standard_normal((300, 4), np.float32)
    pyarrow.parquet.write_table(pa.table({"id": range(300), "x": [*x]}), tmp_path / "in.parquet")
    paths = map(str, (linear_path, tmp_path / "in.parquet", tmp_path / "out"))
    monkeypatch.setattr(sys, "argv", ["", *paths, "--cores=2"])
    runpy.run_path(EXAMPLES / "batch_inference.py", run_name="__main__")
    rows = sorted(
        ray.data.read_parquet(str(tmp_path / "out")).take_all(), key=lambda row: row["id"]
    )
    np.testing.assert_allclose([row["y"] for row in rows], linear[1](x), atol=1e-5)


def test_a_replica_takes_its_threads_from_its_share(linear_path):
    class Probe(runpy.run_path(EXAMPLES / "batch_inference.py")["Replica"]):
        def threads(self):
            return self.model.threads

    for cores in (1, 3):
        actor = ray.remote(num_cpus=cores)(Probe).remote(str(linear_path))
        assert ray.get(actor.threads.remote()) == cores
        ray.kill(actor)


def test_serving(linear, linear_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    serve.run(runpy.run_path(EXAMPLES / "serve.py")["application"]({"model": str(linear_path)}))
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(x):
        with client.open(f"http://127.0.0.1:{port}/", json.dumps({"x": x}).encode(), 60) as reply:
            return json.load(reply)["y"]

    try:
        np.testing.assert_allclose(post([[1, 2, 3, 4]]), linear[1]([[1, 2, 3, 4]]), atol=1e-5)
        with pytest.raises(urllib.error.HTTPError, match="400"):
            post([[1, 2]])
    finally:
        serve.shutdown()
