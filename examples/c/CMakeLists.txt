# Builds on its own against an installed Infini: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(InfiniCExample LANGUAGES C)

find_package(InfiniTensor CONFIG REQUIRED)  # It finds InfiniOps too.

add_executable(gemm gemm.c)
set_target_properties(gemm PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(gemm PRIVATE InfiniOps::infiniop)

add_executable(run_model run_model.c)
set_target_properties(run_model PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(run_model PRIVATE InfiniTensor::infinitensor)
