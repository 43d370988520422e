#!/usr/bin/env bash
# Installs the wheels of dist/ for the oldest and the newest Python that Infini supports, and uses
# each with nothing on the PATH but that Python: no compiler, and no CMake.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$root/build/wheel/tools/bin/abi3audit" --strict dist/*-abi3-*.whl
for version in 3.10 3.14 3.15; do
  echo "== Python $version"
  micromamba create -y -q -p "$work/$version" -c conda-forge "python=$version" pip
  (
    cd "$work"
    export PATH=$work/$version/bin
    install() { python -m pip install -q --root-user-action=ignore --only-binary=:all: "$@"; }
    install --find-links "$root/dist" infini-stack huggingface_hub "tokenizers<1" onnx
    python "$root/examples/rank_sentences.py"
    # 3.10 gets the oldest ONNX Runtime that has plugins, 3.14 the newest, and 3.15 none so far.
    if [ "$version" = 3.15 ]; then
      python "$root/tests/wheel/check_installed.py"
    else
      install onnxruntime
      python "$root/tests/wheel/check_installed.py" --provider
    fi
  )
done

echo "== C and C++ programs on the wheel's libraries, which were made by another compiler"
prefix=$work/3.10/lib/python3.10/site-packages/infini
"$work/3.10/bin/python" - "$work/model.onnx" <<'END'
import sys, onnx.parser
text = '<ir_version: 10, opset_import: ["": 20]> net (float[n, 2] x) => (float[n, 2] y) {y = Softmax(x)}'
onnx.save(onnx.parser.parse_model(text), sys.argv[1])
END
for language in c cpp; do
  cmake -S "examples/$language" -B "$work/$language" -G Ninja "-DCMAKE_PREFIX_PATH=$prefix" >/dev/null
  cmake --build "$work/$language" >/dev/null
  "$work/$language/run_model" "$work/model.onnx" | grep -x "y: 0.5 0.5"
  ("$work/$language/run_model" "$work/absent.onnx" 2>&1 || [ $? = 1 ]) | grep absent.onnx
done

echo "== The C program on glibc 2.28"
sysroot=$root/build/wheel/tools/x86_64-conda-linux-gnu/sysroot
"$root/build/wheel/tools/bin/x86_64-conda-linux-gnu-gcc" examples/c/run_model.c -o "$work/old" \
  "-I$prefix/include" "-L$prefix/lib" -linfinitensor "-Wl,-rpath-link,$prefix/lib"
"$sysroot/lib64/ld-linux-x86-64.so.2" --library-path "$sysroot/lib64:$prefix/lib" "$work/old" \
  "$work/model.onnx" | grep -x "y: 0.5 0.5"
