# Builds on its own against an installed Infini: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(InfiniRuntimeExample LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(InfiniRT CONFIG REQUIRED)

add_executable(round_trip round_trip.cc)
target_link_libraries(round_trip PRIVATE InfiniRT::infinirt)
