#!/usr/bin/env bash
# Compiles and links the libraries and the execution provider for macOS on Arm, with zig.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$PWD/build/macos
zig=$build/zig/ziglang/zig

[ -x "$zig" ] || .venv/bin/pip install -q --target "$build/zig" ziglang==0.15.2
# CMake wants a program for each tool. zig has no bundles, and a library loads as well.
mkdir -p "$build/tools"
for tool in cc c++ ar ranlib; do
  target=""
  [[ $tool != c* ]] || target="-target aarch64-macos.14.0"
  printf '#!/bin/bash\nexec "%s" %s %s "${@/#-bundle/-dynamiclib}"\n' "$zig" "$tool" "$target" \
    >"$build/tools/$tool"
  chmod +x "$build/tools/$tool"
done

cmake -S . -B "$build" -G Ninja --toolchain cmake/aarch64-macos.cmake "-DINFINI_ZIG_TOOLS=$build/tools" \
  -DWITH_ONNXRUNTIME=ON -DINFINI_WERROR=ON >/dev/null
cmake --build "$build" -- -k 0
ls -sh1 "$build/lib"
