#!/usr/bin/env bash
# Runs clang-tidy on everything that a build compiles, and on the examples.
# usage: tidy.sh BUILD_FOLDER [PATTERN]    with a pattern, only on the files that match it
set -euo pipefail

build=$1
quietly() { "$@" 2>&1 | { grep -v ' warnings\? generated\.$' || true; }; }

# Downloaded sources are left out, and one instruction set stands for the others.
sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' "$build/compile_commands.json" |
  grep -vE 'site-packages|/downloads/|infini_simd_(portable|sse4|avx512)' | grep -E "${2:-.}" | sort -u |
  quietly xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy --quiet --config-file=.clang-tidy -p "$build"
[ $# -gt 1 ] || quietly clang-tidy --quiet examples/*/*.cc -- -std=c++17 -Iinclude "-I$build/include"
