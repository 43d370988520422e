#!/usr/bin/env bash
# Writes an sdist and the manylinux_2_28 wheels for x86-64 into dist/. The compiler, the old C
# library and each Python come from conda-forge.
# usage: build-wheels.sh [PYTHON_VERSION...]
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/wheel

if [ "$(uname -sm)" != "Linux x86_64" ]; then
  echo "This builds on Linux for x86-64. Elsewhere, use: pipx run cibuildwheel" >&2
  exit 1
fi
command -v micromamba >/dev/null || { echo "Please install micromamba first." >&2; exit 1; }

# environment NAME PACKAGE...
environment() {
  [ -d "$work/$1/conda-meta" ] || micromamba create -y -q -p "$work/$1" -c conda-forge "${@:2}"
}

environment tools gcc_linux-64=12 gxx_linux-64=12 sysroot_linux-64=2.28 patchelf python=3.12 pip
"$work/tools/bin/python" -m pip install -q --root-user-action=ignore -r requirements/wheel.txt
export CC=$work/tools/bin/x86_64-conda-linux-gnu-gcc CXX=$work/tools/bin/x86_64-conda-linux-gnu-g++

options=(-Cbuild-dir="$work/cmake" -Ccmake.define.INFINI_PORTABLE=ON -Ccmake.define.WITH_ONNXRUNTIME=ON)
if nvcc=$(command -v "${NVCC:-nvcc}"); then
  options+=(-Ccmake.define.WITH_NVIDIA=ON -Ccmake.define.INFINI_NVCC="$nvcc")
else
  echo "There is no nvcc, so the wheels will have no CUDA kernels."
  options+=(-Ccmake.define.WITH_NVIDIA=OFF)
fi

rm -rf "$work/raw" dist/infini_stack-*
"$work/tools/bin/python" -m build --sdist --outdir dist >"$work/build.log" 2>&1 ||
  { tail -n 40 "$work/build.log"; exit 1; }

# The stable ABI starts with 3.12, whose wheel serves every later release.
[ $# -gt 0 ] || set -- 3.10 3.11 3.12
for version in "$@"; do
  echo "Building for Python $version (log in build/wheel/build.log)"
  environment "python$version" "python=$version" pip
  rm -f "$work/cmake/CMakeCache.txt" # It names the last Python. The objects stay.
  "$work/python$version/bin/python" -m pip wheel -v --no-deps -w "$work/raw" "${options[@]}" . \
    >"$work/build.log" 2>&1 || { tail -n 60 "$work/build.log"; exit 1; }
done

# NVIDIA's runtime is found at run time, like its other libraries.
PATH=$work/tools/bin:$PATH auditwheel repair --only-plat --plat manylinux_2_28_x86_64 \
  --exclude 'libcudart.so.*' -w dist "$work"/raw/*.whl >"$work/repair.log" 2>&1 ||
  { tail -n 40 "$work/repair.log"; exit 1; }
ls -sh1 dist
