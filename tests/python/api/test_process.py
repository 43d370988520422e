"""The start and the end of a process that uses Infini."""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest


def run_python(*parts):
    program = "\n".join(map(textwrap.dedent, parts))
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def cxx_libraries(maps):
    return set(re.findall(r"/.*/libstdc\+\+\.so.*", maps))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("version", "is_conda", "is_first", "is_used"),
    [
        ("6.0.100", True, True, True),
        ("6.0.9", True, True, False),
        ("6.0.100", False, True, False),
        ("6.0.100", True, False, False),
    ],
)
def test_a_conda_environments_newer_cxx_library_is_used(
    tmp_path, version, is_conda, is_first, is_used
):
    (present,) = cxx_libraries(Path("/proc/self/maps").read_text())
    own = tmp_path / "lib" / f"libstdc++.so.{version}"
    own.parent.mkdir()
    shutil.copy(present, own)
    own.with_name("libstdc++.so.6").symlink_to(own.name)
    if is_conda:
        (tmp_path / "conda-meta").mkdir()
    maps = run_python(f"""
        import ctypes, sys, sysconfig
        sys.base_prefix = {str(tmp_path)!r}
        if not {is_first}:
            ctypes.CDLL({present!r})
        import infini
        assert infini.ops.range(0, 3, 1).tolist() == [0, 1, 2]
        print(open("/proc/self/maps").read())
    """)
    (loaded,) = cxx_libraries(maps)
    assert (loaded == str(own)) == is_used


DAEMONS = """
    import atexit, threading

    def start_daemons(call):
        started = threading.Semaphore(0)

        def work():
            call()
            started.release()
            while True:
                call()

        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
            started.acquire()
"""
OPERANDS = """
    import time, numpy as np, infini
    from infini import ops
    x = np.ones((256, 256), np.float32)

    class Slow:
        def __dlpack__(self, **options):
            time.sleep(0.002)
            return x[0].__dlpack__(**options)

    class Lingers:
        "Keeps the interpreter in its exit, with the GIL free for others to ask for."
        def __del__(self, sleep=time.sleep):
            sleep(0.1)

    import sys
    sys.modules["lingers"] = Lingers()
"""


@pytest.mark.parametrize(
    "call",
    ["ops.matmul(x, x)", "ops.Matmul(x, x)(x, x)", "ops.abs(x[0])", "ops.abs(Slow())"],
)
def test_the_exit_is_clean_with_daemon_threads_in_a_call(call):
    run_python(DAEMONS, OPERANDS, f"start_daemons(lambda: {call})")


@pytest.mark.parametrize(
    "call",
    [
        "infini.load(path)",
        "model.run({'x': x[:, :4]})",
        "model.explain({'x': x[:, :4]})",
        "model.state({}).run({'x': x[:, :4]})",
        "infini.DeviceArray(x, 'cpu').numpy()",
    ],
)
def test_the_exit_is_clean_with_daemon_threads_in_a_model(call, linear_path):
    loading = f"path = {str(linear_path)!r}; model = infini.load(path)"
    run_python(DAEMONS, OPERANDS, loading, f"start_daemons(lambda: {call})")


def test_the_exit_ends_an_endless_run(g, tmp_path):
    body = g.inner("b")
    inputs = body.input("i", [], np.int64), body.input("go", [], bool), body.input("v", [])
    y = g.Loop(g.input("n", [], np.int64), "", 0.0, body=body.graph("go", body.Add(inputs[2], 1.0)))
    program = f"""
        model = infini.load({g.model(y).SerializeToString()!r})
        threading.Thread(target=model.run, args=[{{"n": 2**62}}], daemon=True).start()
        time.sleep(0.2)
    """
    run_python(DAEMONS, OPERANDS, program)


def test_exit_handlers_can_still_use_threads():
    """The handler is registered before the import, so it runs after any of Infini's."""
    handler = """
        def finish():
            wanted.set()
            worker.join()
        atexit.register(finish)
    """
    worker = """
        wanted = threading.Event()
        worker = threading.Thread(
            target=lambda: wanted.wait() and print(ops.matmul(x, x)[0, 0]), daemon=True
        )
        worker.start()
    """
    assert run_python(DAEMONS, handler, OPERANDS, worker) == "256.0\n"


def test_dropping_the_exit_handlers_stops_no_thread():
    """multiprocessing does that in a forked child."""
    program = """
        atexit._clear()
        threading.Thread(target=lambda: print(ops.matmul(x, x)[0, 0])).start()
    """
    assert run_python(DAEMONS, OPERANDS, program) == "256.0\n"
