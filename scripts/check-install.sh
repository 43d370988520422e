#!/usr/bin/env bash
# Installs the committed tree in the three ways that users do, and uses each from outside the
# checkout: a wheel, a git URL, and CMake without Python.
set -euo pipefail

root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Each build is in build/release of its own copy, so that they share ccache's results.
export CCACHE_BASEDIR=$work TMPDIR=$work SKBUILD_BUILD_DIR=build/release

PYTHONPATH=$root/examples "$root/.venv/bin/python" -c \
  'import edge_detector, onnx; onnx.save(edge_detector.build_model(), "model.onnx")'

check_package() {
  "$1/bin/infini" run model.onnx --shape 2,1,8,8 --explain | grep -E ' (gemm|planar)\.'
  "$1/bin/python" -c 'import infini, numpy; assert infini.ops.add(*numpy.ones((2, 1))) == 2'
  local library
  library=$("$1/bin/python" -c 'import infini._core as core; print(core.__file__)')
  ls "$(dirname "$library")"/{ops.pyi,lib/libinfiniop.so,include/infiniop.h} >/dev/null
  # Nothing but our own libraries and the C and C++ runtimes.
  if ldd "$library" | grep -vE "=> $work/$1/|linux-vdso|ld-linux|lib(c|m|stdc\+\+|gcc_s)\.so"; then
    echo "the package needs the libraries above" >&2
    exit 1
  fi
}

echo "== A wheel"
git clone -q "$root" source
"$root/.venv/bin/python" -m venv from_wheel
from_wheel/bin/pip wheel -q --no-deps -w wheels ./source
rm -rf source
from_wheel/bin/pip install -q wheels/*.whl
check_package from_wheel

echo "== A git URL"
"$root/.venv/bin/python" -m venv from_git
from_git/bin/pip install -q "git+file://$root"
check_package from_git

echo "== CMake alone, moved after installing"
git clone -q "$root" source
cmake -S source -B source/build/release -G Ninja -DCMAKE_INSTALL_PREFIX="$work/staged" \
  -DGENERATE_PYTHON_BINDINGS=OFF >/dev/null
cmake --build source/build/release --target install >/dev/null
mv staged prefix
mv source/examples/cpp consumer
rm -rf source
cmake -S consumer -B consumer/build -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build consumer/build >/dev/null
consumer/build/operators | grep -x 'x\[0\]: 3.731'
