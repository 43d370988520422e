"""Programs that are built against an installed Infini."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
STRICT = "-Wall -Wextra -Wpedantic -Werror"


@pytest.fixture
def build(prefix, run, tmp_path):
    def build(language, flags):
        source = shutil.copytree(ROOT / "examples" / language, tmp_path / "source")
        run(
            "cmake",
            "-S",
            source,
            "-B",
            tmp_path,
            "-G",
            "Ninja",
            f"-DCMAKE_PREFIX_PATH={prefix}",
            flags,
        )
        run("cmake", "--build", tmp_path)
        return tmp_path

    return build


def test_a_c99_program(build, run):
    refusal, result = run(build("c", f"-DCMAKE_C_FLAGS={STRICT}") / "gemm").splitlines()
    assert refusal.startswith("refused: gemm: a is [2, 3] and b is [2, 3]")
    assert result == "c: 4 5 10 11"


def test_cpp17_programs(build, run, g):
    folder = build("cpp", f"-DCMAKE_CXX_FLAGS={STRICT}")
    result, refusal = run(folder / "operators").splitlines()
    assert result == "x[0]: 3.731"  # 3 + silu(1)
    assert refusal.startswith("refused: add: input is [2, 4] and other is [2, 16]")

    x = g.input("x", ["n", 3])
    (folder / "twice.onnx").write_bytes(g.model(g.Add(x, x)).SerializeToString())
    assert ": 2 2 2" in run(folder / "run_model", folder / "twice.onnx")
    assert run(folder / "build_graph").strip() == "float32[batch, 5] starts with 0.2"


def test_one_header_and_one_library_are_enough(prefix, run, tmp_path):
    source = """
        #include <base/add.h>
        int main() {
          float x = 2;
          const infini::ops::Tensor tensor(&x, {1});
          infini::ops::Add::Call(tensor, tensor, tensor);
          return x == 4 ? 0 : 1;
        }"""
    run(
        "c++",
        "-std=c++17",
        "-O2",
        *STRICT.split(),
        f"-I{prefix}/include",
        "-x",
        "c++",
        "-",
        "-o",
        tmp_path / "add",
        f"-L{prefix}/lib",
        "-linfiniops",
        f"-Wl,-rpath,{prefix}/lib",
        input=source,
    )
    run(tmp_path / "add")


def test_each_c_header_stands_alone(prefix, run):
    headers = [*prefix.glob("include/*.h"), *prefix.glob("include/infiniop/**/*.h")]
    assert len(headers) > 10
    run("cc", "-std=c99", *STRICT.split(), "-fsyntax-only", "-x", "c", *headers)


def test_the_runtimes_package_lists_its_devices(prefix, run, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.22)
        project(Probe NONE)
        find_package(InfiniRT 0.1 CONFIG REQUIRED)
        message(STATUS "<${InfiniRT_ENABLED_BACKENDS} ${InfiniRT_WITH_CPU} ${InfiniRT_WITH_MARS}>")
    """)
    assert (
        "<cpu;nvidia;cambricon;ascend;metax;moore;iluvatar;hygon;thead;mars;kunlun ON ON>"
        in run("cmake", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    )


def test_as_a_subdirectory_the_operators_build_alone(run, tmp_path):
    configure = [
        "cmake",
        "-S",
        ROOT / "examples/cpp",
        "-B",
        tmp_path,
        "-G",
        "Ninja",
        f"-DINFINI_SOURCE_DIR={ROOT}",
    ]
    run(*configure, "-DWITH_CPU=ON", "-DWITH_NVIDIA=OFF")
    commands = run("ninja", "-C", tmp_path, "-t", "commands", "infiniops")
    assert "libinfinirt.so" in commands
    assert "-O2" in commands
    for unwanted in ("infinitensor", "libinfiniop.so", "python", "gtest"):
        assert unwanted not in commands.replace(str(tmp_path), "").replace(str(ROOT), "")
    assert "Python_EXECUTABLE" not in (tmp_path / "CMakeCache.txt").read_text()

    run(*configure, "-DWITH_KUNLUN=OFF")
    assert "kunlun.cc" not in "".join(
        path.read_text() for path in tmp_path.glob("infini/src/rt/**/Unity/*")
    )
