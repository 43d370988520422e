# Decides whether the CUDA kernels are built: with WITH_NVIDIA on, or automatic where there are nvcc
# and a GPU. If so, it sets INFINI_CUDA_MAJOR, INFINI_NVCC and INFINI_CUDART.

set(INFINI_CUDA_ARCHITECTURES "80;90" CACHE STRING
  "GPUs to compile for, or native for the first one of this machine. The last also gets PTX")

if(INFINI_RUNTIME_ONLY OR NOT WITH_NVIDIA)
  return()
endif()
if(WITH_NVIDIA STREQUAL "AUTO")
  execute_process(COMMAND nvidia-smi -L RESULT_VARIABLE has_no_gpu OUTPUT_QUIET ERROR_QUIET)
  if(has_no_gpu OR CMAKE_CROSSCOMPILING)
    return()
  endif()
endif()

find_program(INFINI_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(major 0)
if(INFINI_NVCC)
  execute_process(COMMAND "${INFINI_NVCC}" --version OUTPUT_VARIABLE banner)
  if(banner MATCHES "release ([0-9]+)")
    set(major ${CMAKE_MATCH_1})
  endif()
endif()
if(major LESS 12)
  set(severity FATAL_ERROR)
  if(WITH_NVIDIA STREQUAL "AUTO")
    set(severity WARNING)
  endif()
  message(${severity} "The CUDA kernels need the nvcc of CUDA 12 or later, but found: "
    "${INFINI_NVCC}. Set CUDA_HOME or INFINI_NVCC, or set WITH_NVIDIA off.")
  return()
endif()

if(INFINI_CUDA_ARCHITECTURES STREQUAL "native")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE capabilities ERROR_QUIET)
  if(NOT capabilities MATCHES "^([0-9]+)\\.([0-9])")
    message(FATAL_ERROR "INFINI_CUDA_ARCHITECTURES is native, but nvidia-smi shows no GPU. "
      "Give a number, such as 90.")
  endif()
  set(INFINI_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
endif()

file(REAL_PATH "${INFINI_NVCC}" nvcc)
cmake_path(GET nvcc PARENT_PATH folder)
cmake_path(GET folder PARENT_PATH toolkit)
find_library(INFINI_CUDART NAMES libcudart.so.${major} HINTS "${toolkit}"
  PATH_SUFFIXES lib64 lib targets/${CMAKE_SYSTEM_PROCESSOR}-linux/lib REQUIRED)
set(INFINI_CUDA_MAJOR ${major})
message(STATUS "Building the CUDA kernels with ${INFINI_NVCC}, for ${INFINI_CUDA_ARCHITECTURES}")
