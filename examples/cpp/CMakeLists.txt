# Builds on its own against an installed Infini: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(InfiniExample LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

# With -DINFINI_SOURCE_DIR=CHECKOUT it builds Infini too, as a part of this project.
if(INFINI_SOURCE_DIR)
  add_subdirectory("${INFINI_SOURCE_DIR}" infini EXCLUDE_FROM_ALL)
else()
  find_package(InfiniTensor CONFIG REQUIRED)  # It brings InfiniOps and InfiniRT along.
endif()

add_executable(operators operators.cc)
target_link_libraries(operators PRIVATE InfiniOps::infiniops)

add_executable(run_model run_model.cc)
target_link_libraries(run_model PRIVATE InfiniTensor::infinitensor)

add_executable(build_graph build_graph.cc)
target_link_libraries(build_graph PRIVATE InfiniTensor::infinitensor)
