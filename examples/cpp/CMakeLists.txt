# Builds on its own against an installed Infini: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(InfiniExample LANGUAGES CXX)

if(NOT TARGET InfiniTensor::infinitensor)
  find_package(InfiniTensor CONFIG REQUIRED)
endif()

add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE InfiniTensor::infinitensor)
