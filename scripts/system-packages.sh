#!/usr/bin/env bash
# Installs the system packages that are missing, on Debian and Ubuntu. Elsewhere it names them.
# usage: system-packages.sh GROUP...    with the groups build, test, fuzz and neon
set -euo pipefail

python=${PYTHON:-python3}
missing=()

has_program() { command -v "$1" >/dev/null; }
# Apple's compiler does not look where Homebrew installs.
has_header() {
  echo "#include <$1>" | "${CXX:-c++}" -std=c++20 -I/opt/homebrew/include -E -x c++ - >/dev/null 2>&1
}
has_new_python() { "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; }
has_module() { "$python" -c "import $1" 2>/dev/null; }
has_python_headers() {
  "$python" -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null
}

# need PACKAGE CHECK...
need() { "${@:2}" || missing+=("$1"); }

for group in "$@"; do
  case $group in
    build)
      need g++ has_header version # On macOS, c++ is there even where no compiler is.
      need cmake has_program cmake
      need ninja-build has_program ninja
      has_program apt-get || need python3 has_new_python
      need python3-venv has_module ensurepip
      need python3-dev has_python_headers
      # The build downloads these three if they are not installed, and works without ccache.
      if has_program apt-get; then
        need libfmt-dev has_header fmt/core.h
        need libhwy-dev has_header hwy/base.h
        need libprotozero-dev has_header protozero/version.hpp
        need ccache has_program ccache
      fi
      ;;
    test)
      need libgtest-dev has_header gtest/gtest.h
      need libgmock-dev has_header gmock/gmock.h
      need git has_program git
      need pkg-config has_program pkg-config
      need luajit has_program luajit
      ;;
    fuzz)
      need clang-16 has_program clang++-16
      need libclang-rt-16-dev test -d /usr/lib/llvm-16/lib/clang/16/lib/linux
      ;;
    neon)
      need g++-aarch64-linux-gnu has_program aarch64-linux-gnu-g++
      need qemu-user has_program qemu-aarch64
      need googletest test -d /usr/src/googletest
      ;;
    *)
      echo "unknown group: $group" >&2
      exit 2
      ;;
  esac
done

[ ${#missing[@]} -gt 0 ] || exit 0

if [ "$(uname -s)" = Darwin ]; then
  echo "Please install what is missing, then try again:" >&2
  for package in "${missing[@]}"; do
    case $package in
      g++ | git) echo "  xcode-select --install" ;;
      cmake | luajit) echo "  brew install $package" ;;
      ninja-build) echo "  brew install ninja" ;;
      pkg-config) echo "  brew install pkgconf" ;;
      python3*) echo "  brew install python    # 3.10 or newer, first on the PATH" ;;
      libgtest-dev | libgmock-dev) echo "  brew install googletest" ;;
      *) echo "  $package: this target needs Linux" ;;
    esac
  done | uniq >&2
  exit 1
fi

if ! has_program apt-get; then
  cat >&2 <<END
Please install your system's equivalents of these Debian packages, then try again:
  ${missing[*]}
The build needs a C++20 compiler, CMake 3.22, Ninja, and Python 3.10 with its headers; the tests
also need GoogleTest with GoogleMock. On Fedora, for example:
  dnf install gcc-c++ cmake ninja-build python3-devel gtest-devel gmock-devel
END
  exit 1
fi

as_root=()
if [ "$(id -u)" -ne 0 ]; then
  if ! has_program sudo; then
    echo "Please run this as root, then try again: apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root=(sudo)
fi
echo "Installing ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
