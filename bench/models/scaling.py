"""Measures how loading grows with the graph, and what a model costs over many runs and when idle.

Each figure comes from a process of its own.
"""

from __future__ import annotations

import itertools
import tempfile
import time
from pathlib import Path

import infini
import numpy as np
import onnx
from infini._timing import timed
from onnx import helper, numpy_helper

from bench.harness.processes import in_fresh_process, resident_megabytes
from bench.harness.report import machine_and_version, print_header, print_row
from bench.models.published import minilm_inputs, minilm_path

NODE_COUNTS = (10_000, 100_000)
RUNS = 10_000
WIDTH = 8
Nodes = list[onnx.NodeProto]


def layers(count: int) -> Nodes:
    kinds = [("MatMul", ["w"]), ("Add", ["b"]), ("Tanh", []), ("Mul", ["v0"])]
    steps = [kinds[index % len(kinds)] for index in range(count)]
    return [
        helper.make_node(op, [f"v{i}", *rest], [f"v{i + 1}"]) for i, (op, rest) in enumerate(steps)
    ]


def scaled_convolution(count: int) -> Nodes:
    """One convolution, and a chain that can all be fused into it."""
    nodes = [helper.make_node("Conv", ["v0", "filter"], ["v1"])]
    return nodes + [
        helper.make_node("Mul", [f"v{i}", "one"], [f"v{i + 1}"]) for i in range(1, count)
    ]


def fan(count: int) -> Nodes:
    nodes = [helper.make_node("Exp", ["v0"], [f"v{i}"]) for i in range(1, count)]
    return [*nodes, helper.make_node("Concat", [n.output[0] for n in nodes], [f"v{count}"], axis=0)]


def shape_arithmetic(count: int) -> Nodes:
    nodes = []
    for i in range(0, count, 2):
        nodes.append(helper.make_node("Shape", [f"v{i}"], [f"v{i + 1}"]))
        nodes.append(helper.make_node("Reshape", [f"v{i}", f"v{i + 1}"], [f"v{i + 2}"]))
    return nodes[::-1]


def branches(count: int) -> Nodes:
    def branch(op: str, i: int) -> onnx.GraphProto:
        node = helper.make_node(op, [f"v{i}"], [op])
        return helper.make_graph([node], op, [], [onnx.ValueInfoProto(name=op)])

    ends = [*range(0, count - 3, 3), count]
    return [
        helper.make_node(
            "If", ["flag"], [f"v{end}"], then_branch=branch("Neg", i), else_branch=branch("Abs", i)
        )
        for i, end in itertools.pairwise(ends)
    ]


def write_model(path: Path, nodes: Nodes, count: int) -> None:
    weights = {
        "w": np.eye(WIDTH),
        "b": np.ones(WIDTH),
        "one": np.ones(()),
        "filter": np.ones((1, 1, 1)),
    }
    graph = helper.make_graph(
        nodes,
        "scaling",
        [
            helper.make_tensor_value_info("v0", onnx.TensorProto.FLOAT, ["batch", 1, WIDTH]),
            helper.make_tensor_value_info("flag", onnx.TensorProto.BOOL, []),
        ],
        [onnx.ValueInfoProto(name=f"v{count}")],
        [
            numpy_helper.from_array(value.astype(np.float32), name)
            for name, value in weights.items()
        ],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)


def load_and_run(path: Path) -> list[str]:
    before = resident_megabytes("VmRSS")
    loading, model = timed(lambda: infini.load(path, threads=1))
    running, _ = timed(lambda: model.run({"v0": np.ones((2, 1, WIDTH)), "flag": True}))
    return [f"{loading:.2f}", f"{running:.2f}", f"{resident_megabytes('VmHWM') - before:.0f}"]


def serve(path: str) -> str:
    model, rng = infini.load(path, threads=2), np.random.default_rng(0)
    marks = []
    for run in range(1, RUNS + 1):
        batch = int(rng.integers(1, 9))
        model.run(minilm_inputs(batch, int(rng.integers(1, 64 // batch + 1))))
        if run % (RUNS // 5) == 0:
            marks.append(f"{resident_megabytes('VmRSS'):.1f} after {run}")
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(5)
    return (
        f"MiniLM on random shapes, resident MB: {', '.join(marks)} runs. "
        f"CPU time in the next 5 idle seconds: {(time.process_time() - start) * 1e3:.2f} ms"
    )


def main() -> None:
    print(f"{machine_and_version()}\n")
    print_header(["Graph"], ["Nodes", "Load, s", "First run, s", "Peak, MB"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        for build in (layers, scaled_convolution, fan, shape_arithmetic, branches):
            for count in NODE_COUNTS:
                write_model(path, build(count), count)
                print_row([build.__name__, str(count), *in_fresh_process(load_and_run, path)])
    print(f"\n{in_fresh_process(serve, minilm_path())}")


if __name__ == "__main__":
    main()
