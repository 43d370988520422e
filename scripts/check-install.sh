#!/usr/bin/env bash
# Installs the committed tree in the three ways that users do, and runs a model with each from
# outside the checkout: a wheel, a git URL, and CMake packages for a C++ program.
set -euo pipefail

root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Builds in other folders then share ccache's results.
export CCACHE_BASEDIR=$work TMPDIR=$work

PYTHONPATH=$root/examples "$root/.venv/bin/python" -c \
  'import edge_detector, onnx; onnx.save(edge_detector.build_model(), "model.onnx")'

check_package() {
  "$1/bin/infini" run model.onnx --shape 2,1,8,8 --explain | grep ' gemm\.'
  local library
  library=$("$1/bin/python" -c 'import infini._core as core; print(core.__file__)')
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

echo "== CMake packages, moved after installing"
git clone -q "$root" source
cmake -S source -B source/build -G Ninja -DCMAKE_INSTALL_PREFIX="$work/staged" >/dev/null
cmake --build source/build --target install >/dev/null
mv staged prefix
mv source/examples/cpp consumer
rm -rf source
cmake -S consumer -B consumer/build -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" \
  -DCMAKE_CXX_STANDARD=17 >/dev/null
cmake --build consumer/build >/dev/null
"${CXX:-c++}" -std=c++17 -Wall -Wextra -Werror -fsyntax-only -I prefix/include -x c++ - \
  <<<'#include <infini/ops.h>'
"$root/.venv/bin/python" - <<'END'
import onnx
model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 20]>
    twice (float[n, 3] x) => (float[n, 3] y) { y = Add(x, x) }""")
onnx.save(model, "twice.onnx")
END
consumer/build/run_model twice.onnx | grep -x 'y: 2 2 2'
