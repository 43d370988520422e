#!/usr/bin/env bash
# Runs a command for which "cuda" is the emulator that the target cuda_emulation builds.
# usage: emulated.sh WARP_SIZE COMMAND...    with a size of 32 or 64
set -euo pipefail

export INFINI_CUDA_ROOT
INFINI_CUDA_ROOT=$(realpath "$(dirname "$0")/../build/release/sim/nvidia")
export INFINI_MODULE_PATH=$INFINI_CUDA_ROOT/warp$1
# The kernels switch stacks, and Python itself is not sanitized.
export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:allocator_may_return_null=1
library() { "${CXX:-c++}" -print-file-name="$1"; }
LD_PRELOAD="$(library libasan.so) $(library libstdc++.so)" exec "${@:2}"
