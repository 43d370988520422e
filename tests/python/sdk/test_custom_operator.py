"""examples/custom_operator, built against an installed Infini."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from graphs import assert_close
from onnx import helper

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def folder(prefix, tmp_path_factory):
    built = tmp_path_factory.mktemp("custom_operator")
    source = shutil.copytree(ROOT / "examples" / "custom_operator", built / "source")
    options = [
        f"-DCMAKE_PREFIX_PATH={prefix}",
        "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Wpedantic -Werror",
    ]
    subprocess.run(["cmake", "-S", source, "-B", built, "-G", "Ninja", *options], check=True)
    subprocess.run(["cmake", "--build", built], check=True)
    return built


@pytest.fixture
def python(run, tmp_path):
    """Runs code in a process of its own, since an operator stays registered."""

    def python(code, **variables):
        program = f"import infini, numpy as np, pytest\nif True:{code}"
        run(sys.executable, "-c", program, cwd=tmp_path, env={**os.environ, **variables})

    return python


def snake(x, alpha):
    return np.float32(x + np.sin(alpha * np.float64(x)) ** 2 / alpha)


def test_it_is_a_function_once_its_module_is_loaded(folder, python, tmp_path, g):
    x = g.random(4, 6)
    np.save(tmp_path / "x.npy", x)
    python(f"""
        assert not hasattr(infini.ops, "snake")
        infini.load_module({str(folder / "libinfini_cpu_snake.so")!r})
        x = np.load("x.npy")
        np.save("y.npy", infini.ops.snake(x.T[::-1], alpha=2))
        assert infini.ops.last_kernel() == "reference"
        assert issubclass(infini.ops.Snake, infini.ops.Operator)
        assert "sin(alpha * x)" in infini.ops.snake.__doc__
        with pytest.raises(infini.Error, match="snake: input must be float32, but is int64"):
            infini.ops.snake(np.arange(3))
    """)
    assert_close(np.load(tmp_path / "y.npy"), snake(x.T[::-1], 2))


def test_a_model_finds_it_on_the_module_path(folder, python, tmp_path, g):
    proto = g.model(g.Relu(g.Snake(g.input("x", ["n", 6]), alpha=0.5, domain="com.example")))
    proto.opset_import.append(helper.make_opsetid("com.example", 1))
    (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    x = g.random(4, 6)
    np.save(tmp_path / "x.npy", x)
    python("""
        with pytest.raises(infini.Error, match="not supported: com.example.Snake"):
            infini.load("model.onnx")
    """)
    python(
        """
        np.save("y.npy", *infini.load("model.onnx").run({"x": np.load("x.npy")}).values())
        """,
        INFINI_MODULE_PATH=str(folder),
    )
    assert_close(np.load(tmp_path / "y.npy"), np.maximum(snake(x, 0.5), 0))


def test_each_header_of_the_operators_stands_alone_in_cpp17(prefix, run):
    headers = [*prefix.glob("include/infini/ops/schemas/*.h")]
    assert headers
    run("c++", "-std=c++17", f"-I{prefix}/include", "-fsyntax-only", "-x", "c++", "-w", *headers)
