# Cross-compiles for macOS on Arm with zig, whose scripts scripts/check-macos.sh writes into
# INFINI_ZIG_TOOLS. Nothing that it builds can run here.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES INFINI_ZIG_TOOLS)
set(CMAKE_C_COMPILER "${INFINI_ZIG_TOOLS}/cc")
set(CMAKE_CXX_COMPILER "${INFINI_ZIG_TOOLS}/c++")
set(CMAKE_AR "${INFINI_ZIG_TOOLS}/ar")
set(CMAKE_RANLIB "${INFINI_ZIG_TOOLS}/ranlib")
# It is needed only to install.
set(CMAKE_INSTALL_NAME_TOOL /bin/false)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
