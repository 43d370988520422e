"""infiniccl.h, from a C program."""

import subprocess
import sys
from pathlib import Path

import pytest
from launching import SIMULATED, TESTS, environment, launch, simulated


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path, libraries = tmp_path_factory.mktemp("c") / "exchange", SIMULATED.parent / "lib"
    source, headers = Path(__file__).with_name("exchange.c"), TESTS.parents[1] / "include"
    flags = [
        f"-I{headers}",
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
        "-linfiniccl",
        "-linfinirt",
    ]
    subprocess.run(
        ["cc", "-std=c99", "-pthread", "-Wall", "-Werror", source, "-o", path, *flags], check=True
    )
    return path


def test_on_mpi(program):
    result = launch(2, program, INFINI_MPI_ROOT=sys.prefix)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not (SIMULATED / "nvidia/lib64/libnccl.so.2").exists(), reason="needs nccl.h")
def test_on_a_simulated_nccl(program, tmp_path):
    variables = environment(**simulated("nvidia"), TMPDIR=str(tmp_path))
    subprocess.run([program, "threads"], env=variables, check=True, timeout=300)
