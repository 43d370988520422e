if(NOT CMAKE_SYSTEM_NAME MATCHES "^(Linux|Darwin)$")
  message(FATAL_ERROR "Infini builds for Linux and macOS, but not yet for ${CMAKE_SYSTEM_NAME}.")
endif()
set(system base/os/linux.cc)
if(APPLE)
  set(system base/os/macos.cc)
endif()
add_library(infini_base OBJECT
  base/format.cc base/last_failure.cc base/leaf_lock.cc base/os/posix.cc ${system})
infini_configure_target(infini_base)
target_link_libraries(infini_base PUBLIC infini_fmt Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(rt)
if(INFINI_RUNTIME_ONLY)
  return()
endif()

# The operator library.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ops/*.cc)
file(GLOB_RECURSE drivers CONFIGURE_DEPENDS kernels/cpu/*.cc)
list(FILTER drivers EXCLUDE REGEX "/kernels/cpu/simd/")
infini_add_library(infiniops PACKAGE InfiniOps DESCRIPTION "Infini's operators, for C++"
  REQUIRES infinirt SOURCES ${sources} ${drivers})
target_link_libraries(infiniops PUBLIC infinirt
  PRIVATE $<BUILD_INTERFACE:infini_re2> $<BUILD_INTERFACE:infini_utf8proc>)
add_subdirectory(kernels/cpu/simd)
# These have short names for their inputs, such as kBias, and share them.
set_source_files_properties(ops/attention/attention.cc ops/convolution/conv.cc ops/matmul/matmul.cc
  kernels/cpu/attention.cc kernels/cpu/gemm/matmul.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include("${PROJECT_SOURCE_DIR}/cmake/OperatorHeaders.cmake")
target_include_directories(infiniops PUBLIC "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>"
  INTERFACE $<INSTALL_INTERFACE:include/infini/bare>)

if("nvidia" IN_LIST INFINI_ENABLED_BACKENDS)
  add_subdirectory(kernels/cuda)
endif()

if(WITH_TORCH)
  add_subdirectory(kernels/torch)
endif()

# Its C API.
include("${PROJECT_SOURCE_DIR}/cmake/COperators.cmake")
include(capi/ops/operators.cmake)
infini_write_c_operators("${CMAKE_CURRENT_BINARY_DIR}/c_operators.cc")
file(GLOB sources CONFIGURE_DEPENDS capi/ops/*.cc)
infini_add_library(infiniop PACKAGE InfiniOps DESCRIPTION "Infini's operators, for C"
  REQUIRES infinirt SOURCES ${sources} capi/boundary.cc "${CMAKE_CURRENT_BINARY_DIR}/c_operators.cc")
target_link_libraries(infiniop PUBLIC infinirt PRIVATE infiniops)
target_include_directories(infiniop PUBLIC "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>")
infini_add_package(InfiniOps BELOW InfiniRT CONFIG LayerConfig)

# The engine, with its C API.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS engine/*.cc capi/engine/*.cc)
infini_add_library(infinitensor PACKAGE InfiniTensor DESCRIPTION "Infini's inference engine"
  REQUIRES infiniops SOURCES ${sources} capi/boundary.cc)
target_link_libraries(infinitensor PUBLIC infiniops PRIVATE $<BUILD_INTERFACE:infini_protozero>)
target_compile_definitions(infinitensor PRIVATE INFINI_VERSION="${PROJECT_VERSION}")
infini_add_package(InfiniTensor BELOW InfiniOps CONFIG LayerConfig)

install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" "${PROJECT_BINARY_DIR}/include/" DESTINATION include)

add_subdirectory(provider)

if(GENERATE_PYTHON_BINDINGS)
  add_subdirectory(python)
endif()
