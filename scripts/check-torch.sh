#!/usr/bin/env bash
# Builds the kernels that call PyTorch, lints them, and runs the tests on them: on the CPU, and on a
# simulated device with a plug-in of its own. It needs `make test-build` first.
# It uses the PyTorch in .venv if there is one, and else the smaller libtorch of conda-forge.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH=$PWD/.venv/bin:$PATH
build=$PWD/build/torch

preload=""
if ! root=$(python -c 'from importlib.util import find_spec as f; print(*f("torch").submodule_search_locations)' 2>/dev/null); then
  root=$PWD/build/libtorch
  if [ ! -e "$root/lib/libtorch_cpu.so" ]; then
    command -v micromamba >/dev/null ||
      { echo "Please install micromamba, or PyTorch with: make .venv/bench.installed" >&2; exit 1; }
    micromamba create -y -q -p "$root" -c conda-forge 'libtorch=2.10.0=cpu*'
  fi
  preload=$root/lib/libstdc++.so.6  # It needs a newer one than the system may have.
fi

# build_module ALLOWLIST TARGET...
build_module() {
  cmake -S . -B "$build" -G Ninja -DWITH_TORCH=ON -DINFINI_BUILD_TESTING=ON -DINFINI_WERROR=ON \
    "-DINFINI_TORCH_ROOT=$root" "-DINFINI_TORCH_OPERATORS=$1" >/dev/null
  cmake --build "$build" --target "${@:2}"
}
export INFINI_MODULE_PATH=$build/lib
tests() { LD_PRELOAD=$preload pytest -n "$(nproc)" --dist loadfile --torch "$@"; }

build_module "abs;clamp;exp" infini_torch
tests tests/python/devices/torch_kernels/check_allowlist.py

build_module "" infini_torch sim_torch_npu sim_torch_other
scripts/tidy.sh "$build" 'infini_(aten|torch)\.dir|sim_torch'
records=tests/python/ops/check_torch_records.py
module=tests/python/devices/torch_kernels/check_module.py
tests "$records" "$module" tests/python/exec/test_control_flow.py \
  tests/python/importer/test_{backend_suite,lowerings,operators}.py \
  tests/python/passes/test_{random_graphs,rewrites}.py

export ASCEND_HOME_PATH=$PWD/build/release/sim/ascend
export INFINI_TEST_TORCH_PLUGIN=$build/sim/torch/libsim_torch_npu.so
tests --devices=ascend -k "(test_results and float32) or prefer or in_order or upsampling" \
  "$records" "$module"
