#!/usr/bin/env bash
# Builds with the CUDA kernels, then tests and times them on this machine's GPU. It downloads
# nothing; docs/cuda.md lists what it needs. A part that fails does not stop the later ones.
# usage: check-gpu.sh [PART...]    with the parts build, tests, sanitizer, models and bench
set -uo pipefail
cd "$(dirname "$0")/.." || exit

python=${PYTHON:-python3}
folder=$PWD/build/gpu
jobs=$(($(nproc) < 8 ? $(nproc) : 8))
checks=tests/python/cuda
export PYTHONPATH=$folder/site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

part_build() {
  "$python" -m pip install -q --no-index --no-build-isolation --no-deps --upgrade \
    --target "$folder/site" . --config-settings=build-dir="$folder/cmake" \
    --config-settings=cmake.define.WITH_NVIDIA=ON &&
    "$python" -m infini check cuda | tail -n 5
}

part_tests() {
  local status=0
  "$python" -m pytest -n "$jobs" --tb=short "@$checks/everywhere.args" --devices cpu nvidia || status=1
  "$python" -m pytest --tb=short "$checks/check_hardware.py" || status=1
  return $status
}

# sanitize TOOL FILE TESTS [OPTION...]
sanitize() {
  compute-sanitizer --tool "$1" "${@:4}" --error-exitcode 1 --report-api-errors no \
    "$python" -m pytest --tb=short "$checks/$2" -k "$3"
}

part_sanitizer() {
  local status=0 runs=() with_barriers="float32 and (rows or reductions or attention or ranks)"
  local ours=(--kernel-name kns=infini)
  sanitize memcheck check_operators.py "float16 or bad_data" "${ours[@]}" & runs+=($!)
  sanitize memcheck check_models.py "which_kernels or out_of_range" & runs+=($!)
  sanitize racecheck check_operators.py "$with_barriers" "${ours[@]}" & runs+=($!)
  sanitize synccheck check_operators.py "$with_barriers" "${ours[@]}" & runs+=($!)
  for run in "${runs[@]}"; do
    wait "$run" || status=1
  done
  return $status
}

part_models() {
  PYTHONPATH=bench:$PYTHONPATH "$python" -c 'import models; print(*models.BENCHMARK_SET)' |
    OMP_NUM_THREADS=2 xargs -n 1 -P "$jobs" "$python" -W ignore bench/export.py --folder "$folder/models" &&
    "$python" bench/on_device.py "$folder"/models/*.onnx
}

part_bench() {
  local status=0
  "$python" bench/gpu_operators.py || status=1
  "$python" -W ignore bench/gpu_models.py || status=1
  return $status
}

[ $# -gt 0 ] || set -- build tests sanitizer models bench
failed=()
for part in "$@"; do
  echo "== $part, after $SECONDS s"
  "part_$part" || failed+=("$part")
  [ "${failed[*]}" != build ] || break
done
echo "== after $SECONDS s, failed: ${failed[*]:-none}"
[ ${#failed[@]} -eq 0 ]
