"""The real drivers on simulated SDKs. Each needs its own process, as vendors' libraries clash."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import infini
import pytest

ROOT = Path(__file__).parents[3]
SDKS = ROOT / "build" / "release" / "sim"
NAMES = sorted(path.parent.name for path in SDKS.glob("*/environment.txt"))
COMMAND = [sys.executable, "-m", "infini"]
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
ON_DEVICE = Path(__file__).with_name("on_device.py")


def environment(*sdks, **more):
    lines = "".join((SDKS / sdk / "environment.txt").read_text() for sdk in sdks).splitlines()
    return {**os.environ, **dict(line.split("=", 1) for line in lines), **more}


def attempt(*command, env):
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_every_device_has_a_simulated_sdk():
    simulated = {environment(name)["INFINI_TEST_DEVICE"] for name in NAMES}
    assert {"cpu", *simulated} == {status.name for status in infini.devices()}
    table = (ROOT / "docs" / "devices.md").read_text()
    assert all(f"| `{name}` |" in table for name in simulated)


@pytest.mark.parametrize("sdk", NAMES)
def test_check_passes_and_models_fall_back(sdk, run):
    run(*PYTEST, ON_DEVICE, "-k", "any_device", env=environment(sdk))


def test_the_operator_records_hold_under_fallback(run):
    records = ROOT / "tests/python/ops/test_records.py"
    output = run(
        *PYTEST,
        records,
        "-k",
        "test_results",
        "-m",
        "smoke",
        "--devices",
        "kunlun",
        env=environment("kunlun"),
    )
    assert "skipped" not in output


def test_an_out_of_tree_module(prefix, run, tmp_path):
    source = shutil.copytree(ROOT / "examples" / "module", tmp_path / "source")
    run("cmake", "-S", source, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    run(
        *PYTEST,
        ON_DEVICE,
        "-k",
        "one_kernel",
        env=environment("kunlun", INFINI_MODULE_PATH=str(tmp_path)),
    )


def test_what_is_no_module_is_refused(run, tmp_path):
    source = 'extern "C" int infini_register_kernels(int) { return 99; }'
    run("c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", tmp_path / "later.so", input=source)
    for path, reason in [
        (tmp_path / "later.so", "version 99"),
        (tmp_path / "absent.so", "absent.so"),
        (SDKS / "cambricon/lib64/libcnrt.so", "no kernel module"),
    ]:
        with pytest.raises(infini.Error, match=reason):
            infini.load_module(path)


def test_operators_lists_how_each_device_runs_them(run):
    header, *lines = run(*COMMAND, "operators", env=environment("kunlun")).splitlines()
    assert header.split() == ["operator", "cpu", "kunlun"]
    rows = {name: cells for name, *cells in map(str.split, lines)}
    assert rows["gelu"] == ["kernel", "decomposition"]
    assert rows["erf"] == ["kernel", "fallback"]


def test_check_passes_on_the_cpu(run):
    assert " 0 failed, 1 not supported; 0 operator(s) fell back" in run(*COMMAND, "check", "cpu")


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        ("flip_bit", "operator  gemm                   FAILED"),
        ("lazy_wait", "runtime   streams                FAILED"),
        ("early_event", "runtime   event queries          FAILED"),
    ],
)
def test_check_finds_a_planted_fault(fault, line):
    result = attempt(*COMMAND, "check", "kunlun", env=environment("kunlun", INFINI_SIM_FAULT=fault))
    assert result.returncode == 1
    assert line in result.stdout
    assert result.stderr.startswith("infini: kunlun failed")


def test_devices_says_what_it_found_and_where_it_looked(run, tmp_path):
    (tmp_path / "lib64").mkdir()
    (tmp_path / "lib64" / "libcnrt.so").write_text("not a library")
    shutil.copy(SDKS / "cambricon/lib64/libcnrt.so", tmp_path / "lib64" / "libacl_rt.so")
    roots = dict.fromkeys(["NEUWARE_HOME", "ASCEND_HOME_PATH", "MACA_PATH"], str(tmp_path))
    output = run(
        *COMMAND, "devices", "--verbose", env=environment("nvidia", "thead", "kunlun4", **roots)
    )
    for expected in [
        "kunlun     2 device(s)",
        "has pinned memory, events\n",
        "cambricon  absent: its library cannot be loaded",
        "libacl_rt.so lacks the function aclrtGetDevice",
        "metax      absent: libmcruntime.so* was not found; set MACA_PATH",
        f"tried {tmp_path}/lib/libmcruntime.so*",
        "thead      absent: this process uses the libcudart of nvidia",
    ]:
        assert expected in output


def test_cann_is_looked_for_where_it_installs_itself(run):
    unset = dict.fromkeys(["ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"], "")
    assert "/usr/local/Ascend/cann/lib64/" in run(
        *COMMAND, "devices", "--verbose", env=environment(**unset)
    )


def test_the_command_warns_or_refuses(linear_path):
    def run_on(device, *options):
        return attempt(
            *COMMAND, "run", linear_path, "--device", device, *options, env=environment("kunlun")
        )

    assert run_on("kunlun").stderr.startswith("infini: warning: 1 of 1 steps (100%) fall back")
    assert "fallback is off" in run_on("kunlun", "--no-fallback").stderr
    assert "kunlun:2 does not exist; use an index from 0 to 1" in run_on("kunlun:2").stderr
