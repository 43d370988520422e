"""The C API for models, from C and from another language, in a prefix that has been moved."""

import os
import shlex
import subprocess
from pathlib import Path

import infini
import numpy as np

HERE = Path(__file__).parent


def test_the_example_builds_with_pkg_config(prefix, run, tmp_path, linear, linear_path):
    found = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "infinitensor", env=found))
    source, program = HERE.parents[2] / "examples/c/run_model.c", tmp_path / "run_model"
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", *strict, source, "-o", program, *flags, f"-Wl,-rpath,{prefix}/lib")
    name, *numbers = run(program, linear_path).split()
    assert name == "y:"
    np.testing.assert_allclose(np.float32([numbers]), linear[1](np.ones((1, 4))), rtol=1e-5)
    failed = subprocess.run([program, source], capture_output=True, text=True, check=False)
    assert failed.stderr.startswith("error 1: cannot load")


def test_from_luajit(prefix, run, tmp_path, g):
    x, total = g.input("x", ["rows", 2]), g.input("total", ["rows", 2])
    name = g.constant(np.array("you", object), g.input("name", [], object))
    g.Add(x, total)
    g.Neg(x)
    g.StringConcat(name, np.array("!", object))
    outputs = ["sum", "negated", "greeting"]
    for node, output in zip(g.nodes, outputs, strict=True):
        node.output[0] = output
    model, declarations = tmp_path / "model.onnx", tmp_path / "declarations.h"
    model.write_bytes(g.model(*outputs).SerializeToString())
    # LuaJIT knows the standard integer types itself.
    for header in ("stddef.h", "stdint.h"):
        (tmp_path / header).touch()
    run("cc", "-E", "-P", f"-I{tmp_path}", prefix / "include/infinitensor.h", "-o", declarations)
    library = prefix / "lib/libinfinitensor.so"
    printed = run("luajit", HERE / "model_from_lua.lua", declarations, library, model)
    assert printed.strip() == infini.__version__
