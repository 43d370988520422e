# Builds on its own against an installed Infini: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
# Infini then finds it with INFINI_MODULE_PATH=build.
cmake_minimum_required(VERSION 3.22)
project(InfiniCustomOperatorExample LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(InfiniOps CONFIG REQUIRED)

# A module named for the CPU is loaded whenever an unknown operator is asked for.
add_library(infini_cpu_snake MODULE snake.cc)
target_link_libraries(infini_cpu_snake PRIVATE InfiniOps::infiniops)
