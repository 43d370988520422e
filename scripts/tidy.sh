#!/usr/bin/env bash
# Runs clang-tidy on the C++ sources that changed since a commit, the uncommitted ones included.
# A changed header is checked through the source of the same name.
# usage: tidy.sh BUILD_FOLDER [BASE]
# BASE is a commit, or "all". The default is the last commit that is six hours older than HEAD.
set -euo pipefail

build=$1
base=${2:-$(git rev-list -1 --before="@$(($(git log -1 --format=%ct) - 6 * 3600))" HEAD)}

sources() { git ls-files --cached --others --exclude-standard '*.cc'; }

if [ -z "$base" ] || [ "$base" = all ]; then
  selected=$(sources)
else
  changed=$({ git diff --name-only "$base"; git ls-files --others --exclude-standard; } |
    sed -nE 's|^include/infini/|src/|; s/\.(h|cc)$/.cc/p')
  selected=$(sources | grep -Fx -f <(echo "$changed") || true)
fi

echo "clang-tidy: $(echo "$selected" | grep -c . || true) file(s)"
echo "$selected" | xargs -r -n 1 -P "$(nproc)" clang-tidy --quiet -p "$build" 2>&1 |
  { grep -v ' warnings\? generated\.$' || true; }
