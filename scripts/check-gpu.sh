#!/usr/bin/env bash
# Builds the CUDA kernels for this machine's GPU, then tests and times them. It downloads nothing;
# docs/cuda.md lists what it needs and the variables that it reads. Each part has a time limit and
# a log, and only a failed build stops the others.
# usage: check-gpu.sh [PART...]    with parts from all_parts. The build always comes first.
set -uo pipefail
script=$(realpath "$0")
cd "$(dirname "$script")/.." || exit

all_parts=(build check hardware tests models sanitizer bench)
declare -A seconds_for=(
  [build]=360 [check]=120 [hardware]=240 [tests]=300 [models]=300 [sanitizer]=300 [bench]=240
)
total_seconds=${TOTAL_SECONDS:-570}
grace_seconds=10 # For a part that was interrupted to write its report.

python=${PYTHON:-python3}
folder=$PWD/build/gpu
kit=$PWD/build/gpu-kit
logs=${LOGS:-$folder/logs}
summary=$logs/summary.txt
jobs=$(($(nproc) < 8 ? $(nproc) : 8))
checks=tests/python/devices/cuda
pip_install=(-m pip install --no-index --no-deps --disable-pip-version-check)
pytest=("$python" -m pytest --tb=short -p no:cacheprovider --durations=5)

# The build and the tests need the releases that the project pins. PyTorch's exporter keeps the host's.
with_kit() { PYTHONPATH=$folder/packages:$PYTHONPATH "$@"; }

describe_host() {
  nvidia-smi --query-gpu=name,compute_cap,driver_version,memory.total --format=csv,noheader
  "${CXX:-c++}" --version | head -n 1
  "$python" --version
  "$python" -m pip list --format=freeze --disable-pip-version-check |
    grep -iE '^(numpy|onnx|onnxruntime|torch|transformers|nvidia-(cublas|cudnn).*)=='
}

part_build() {
  describe_host
  rm -rf "$folder/site" "$folder/packages"
  if [ -d "$kit" ]; then
    "$python" "${pip_install[@]}" --no-compile --target "$folder/packages" "$kit"/*.whl || return
  else
    echo "There is no $kit from 'make gpu-kit', so its contents must be installed."
  fi
  with_kit "$python" "${pip_install[@]}" -v --no-build-isolation --target "$folder/site" . \
    --config-settings=build-dir="$folder/cmake" \
    --config-settings=cmake.define.CMAKE_INCLUDE_PATH="$kit/include" \
    --config-settings=cmake.define.WITH_NVIDIA=ON \
    --config-settings=cmake.define.INFINI_CUDA_ARCHITECTURES="${ARCHITECTURE:-native}"
}

part_check() { "$python" -m infini check cuda; }

part_hardware() { with_kit "${pytest[@]}" "$checks/check_hardware.py"; }

part_tests() {
  # The tests would skip a device that is absent, and pass.
  "$python" -c 'import infini; infini.DeviceArray([0], "cuda")' &&
    with_kit "${pytest[@]}" -n "$jobs" --continue-on-collection-errors \
      "@$checks/everywhere.args" --devices cpu nvidia
}

part_bench() {
  local status=0
  "$python" -m bench.ops.gpu_speed || status=1
  "$python" -W ignore -m bench.models.gpu_speed || status=1
  "$python" -W ignore -m bench.generation.gpu_speed || status=1
  return $status
}

part_models() {
  local status=0
  "$python" -c 'from bench.models.recipes import BENCHMARK_SET; print(*BENCHMARK_SET)' |
    OMP_NUM_THREADS=2 xargs -n 1 -P "$jobs" "$python" -W ignore -m bench.models.export \
      --folder "$folder/models" || status=1
  "$python" -m bench.models.on_device "$folder"/models/*.onnx || status=1
  return $status
}

# sanitize TOOL FILE TESTS [OPTION...]
sanitize() {
  with_kit compute-sanitizer --tool "$1" "${@:4}" --error-exitcode 1 --report-api-errors no \
    "${pytest[@]}" "$checks/$2" -k "$3" 2>&1 | sed -u "s/^/$1 $2: /"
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

# `timeout` takes a program, so the script starts itself for each part.
if [ "${1:-}" = --one-part ]; then
  export PYTHONPATH=$folder/site${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
  "part_$2"
  exit
fi

# `timeout` leads a process group, which holds whatever a part has left running.
end_group() { kill -KILL -- "-$1" 2>/dev/null; }

# run_part PART: writes its log, and its line of the summary.
run_part() {
  local limit=${PART_SECONDS:-${seconds_for[$1]}} start=$SECONDS status=0 outcome
  local left=$((total_seconds - SECONDS - grace_seconds))
  if [ "$left" -le 0 ]; then
    note "$1" "not run: no time is left"
    return
  fi
  limit=$((limit < left ? limit : left))
  timeout --signal INT --kill-after "$grace_seconds" "$limit" "$script" --one-part "$1" \
    >"$logs/$1.log" 2>&1 &
  trap 'end_group $!' EXIT
  wait $! 2>/dev/null || status=$?
  if [ "$status" -eq 0 ]; then
    outcome="passed in $((SECONDS - start)) s"
  elif [ $((SECONDS - start)) -ge "$limit" ]; then
    outcome="stopped at its limit of $limit s"
  else
    outcome="failed with status $status after $((SECONDS - start)) s"
  fi
  note "$1" "$outcome"
}

note() { printf '%-10s %s\n' "$1" "$2" >>"$summary"; }
has_passed() { grep -q "^$1 *passed" "$summary"; }

# run_side_by_side PART...: those of them that were asked for.
run_side_by_side() {
  local part started=()
  for part in "$@"; do
    [[ " ${chosen[*]} " == *" $part "* ]] || continue
    run_part "$part" &
    started+=("$part")
  done
  wait
  for part in "${started[@]}"; do
    echo "== $part"
    [ ! -f "$logs/$part.log" ] || tail -n 10 "$logs/$part.log" | cut -c 1-150
  done
}

[ $# -gt 0 ] || set -- "${all_parts[@]}"
chosen=(build "$@")
for part in "${chosen[@]}"; do
  if [[ " ${all_parts[*]} " != *" $part "* ]]; then
    echo "There is no part '$part'. The parts are: ${all_parts[*]}" >&2
    exit 2
  fi
  rm -f "$logs/$part.log"
done
mkdir -p "$logs" && : >"$summary" || exit
trap 'kill $(jobs -p) 2>/dev/null' EXIT

run_side_by_side build
if has_passed build; then
  run_side_by_side check hardware tests models sanitizer
  run_side_by_side bench # It needs the GPU to itself.
fi

echo "== The logs are in $logs"
cat "$summary"
not_passed=()
for part in "$@"; do
  has_passed "$part" || not_passed+=("$part")
done
if [ ${#not_passed[@]} -gt 0 ]; then
  echo "To repeat what did not pass: make gpu-check ARGS=\"${not_passed[*]}\""
  exit 1
fi
