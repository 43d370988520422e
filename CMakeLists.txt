cmake_minimum_required(VERSION 3.22)
project(Infini VERSION 0.1.0 LANGUAGES CXX)

option(GENERATE_PYTHON_BINDINGS "Build the Python extension module" OFF)
option(INFINI_BUILD_TESTING "Build the C++ tests and examples" OFF)
option(INFINI_WERROR "Treat compiler warnings as errors" OFF)
option(INFINI_UNITY_BUILD "Compile each folder as one file, in under half the time" ON)
set(INFINI_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER "")
  endif()
endif()

include(cmake/Dependencies.cmake)
include(cmake/Devices.cmake)
include(cmake/Targets.cmake)

add_subdirectory(src)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(bench)
endif()

if(INFINI_BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
