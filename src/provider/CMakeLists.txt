# The execution provider for ONNX Runtime. It needs that project's headers, but not its library.
set(WITH_ONNXRUNTIME AUTO CACHE STRING "Build the execution provider: ON, OFF, or AUTO if its headers can be had")
if(NOT WITH_ONNXRUNTIME)
  return()
endif()

find_path(INFINI_ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h
  PATH_SUFFIXES onnxruntime onnxruntime/core/session CMAKE_FIND_ROOT_PATH_BOTH)
set(headers "${INFINI_ONNXRUNTIME_INCLUDE_DIR}")
if(NOT headers)
  set(package onnxruntime-cpp-1.24.2-hc421db2_0_cpu)
  infini_download(https://conda.anaconda.org/conda-forge/linux-64/${package}.conda
    b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c pkg-${package}.tar.zst)
  if(NOT unpacked)
    set(severity FATAL_ERROR)
    if(WITH_ONNXRUNTIME STREQUAL "AUTO")
      set(severity WARNING)
    endif()
    message(${severity} "The execution provider needs ONNX Runtime's headers, and ${failure}. "
      "Add their prefix to CMAKE_PREFIX_PATH, or set WITH_ONNXRUNTIME off.")
    return()
  endif()
  set(headers "${CMAKE_CURRENT_BINARY_DIR}/include/onnxruntime/core/session")
  if(NOT EXISTS "${headers}")
    file(ARCHIVE_EXTRACT INPUT "${unpacked}" DESTINATION "${CMAKE_CURRENT_BINARY_DIR}"
      PATTERNS include/onnxruntime/core/session)
  endif()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(infini_provider MODULE ${sources})
infini_configure_target(infini_provider)
target_include_directories(infini_provider SYSTEM PRIVATE "${headers}")
target_compile_definitions(infini_provider PRIVATE INFINI_VERSION="${PROJECT_VERSION}")
target_link_libraries(infini_provider PRIVATE infinitensor infini_base)
set_target_properties(infini_provider PROPERTIES OUTPUT_NAME onnxruntime_provider_infini
  INSTALL_RPATH "${INFINI_ORIGIN}" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
install(TARGETS infini_provider LIBRARY DESTINATION lib)
