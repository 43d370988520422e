"""Each layer depends only on those below it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BASE = "base/|infini/(arithmetic|error|export|str_cat)"
RUNTIME = f"{BASE}|infini/rt"
OPERATORS = f"{RUNTIME}|infini/ops"
# What a port outside the tree can include.
INSTALLED = "infini/(?!engine)"

# What each folder may include. Higher layers see only the public headers of lower ones.
ALLOWED = {
    "include/infini/rt": "infini/(error|export|rt)",
    "include/infini/ops": "infini/(arithmetic|error|export|rt|ops)",
    "src/rt": f"{RUNTIME}|rt/",
    "src/ops": f"{RUNTIME}|infini/ops|ops/",
    "src/kernels/cpu": f"{OPERATORS}|ops/|kernels/cpu/",
    "src/kernels/cpu/simd": "kernels/cpu/simd/",
    "src/kernels/cuda": f"{INSTALLED}|kernels/cuda/",
    "src/kernels/cuda/device": f"{INSTALLED}|kernels/cuda/device/",
    "src/kernels/cuda/operators": f"{INSTALLED}|kernels/cuda/(device/\\w+\\.h$|operators/)",
    "src/kernels/torch": f"{INSTALLED}|kernels/torch/",
    "src/engine": f"{RUNTIME}|infini/ops|infini/engine|engine/",
    "src/engine/bridge": f"{OPERATORS}|engine/bridge/",
    "src/engine/graph": f"{OPERATORS}|engine/(bridge|graph)/",
    "src/engine/passes": f"{OPERATORS}|infini/engine|engine/(bridge|graph|passes|parallel)/",
    "src/engine/parallel": f"{OPERATORS}|infini/engine|engine/(bridge|graph|passes|parallel)/",
    "src/engine/compile": f"{OPERATORS}|engine/(bridge|graph|compile)/",
    "src/engine/plan": f"{OPERATORS}|engine/(bridge|graph|compile|plan)/",
    "src/engine/run": f"{OPERATORS}|engine/(bridge|graph|compile|plan|run)/",
    "src/capi/rt": f"{RUNTIME}|capi/boundary|infinirt",
    "src/capi/ccl": f"{RUNTIME}|capi/boundary|infiniccl",
    "src/capi/ops": f"{RUNTIME}|infini/ops|capi/(boundary|ops/)|infiniop",
    "src/capi/engine": f"{RUNTIME}|infini/(ops|engine)|capi/(boundary|engine/)|infinitensor",
    "src/provider": "base/|infini/|provider/",
    "src/python": "base/|infini/|python/",
}


@pytest.mark.parametrize("folder", ALLOWED)
def test_includes_point_downward(folder):
    paths = [
        path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cc", ".cu", ".cuh")
    ]
    assert paths
    for path in paths:
        for header in re.findall(r'#include "(.+)"', path.read_text()):
            assert re.match(ALLOWED[folder], header), f"{path} includes {header}"


def test_the_operating_system_is_called_from_one_place():
    system_header = re.compile(
        r"#include <(sys/\w+|dlfcn|fcntl|glob|link|malloc|pthread|sched|unistd)\.h>"
    )
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".h", ".cc", ".cu")]
    callers = [path.relative_to(ROOT) for path in sources if system_header.search(path.read_text())]
    folders = {"/".join(path.parent.parts[1:3]) for path in callers}
    assert folders == {"base/os", "kernels/cuda", "kernels/torch"}


def test_the_gil_is_released_only_in_the_way_that_survives_an_exit():
    paths = (ROOT / "src/python").glob("*.cc")
    assert [path.name for path in paths if "gil_scoped_release" in path.read_text()] == ["gil.cc"]
