# Builds on its own against an installed Infini: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
# Infini then finds it with INFINI_MODULE_PATH=build.
cmake_minimum_required(VERSION 3.22)
project(InfiniModuleExample LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(InfiniOps CONFIG REQUIRED)

# The file's name says which device's first use loads it.
add_library(infini_kunlun_example MODULE concat.cc)
target_link_libraries(infini_kunlun_example PRIVATE InfiniOps::infiniops)
