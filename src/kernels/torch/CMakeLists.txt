set(INFINI_TORCH_ROOT "" CACHE PATH "The folder with PyTorch's include and lib. Default: Python's")
set(INFINI_TORCH_OPERATORS "" CACHE STRING "The only operators to build, such as abs;clamp;exp")

set(root "${INFINI_TORCH_ROOT}")
if(NOT root)
  find_package(Python COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
    "from importlib.util import find_spec; print(*find_spec('torch').submodule_search_locations)"
    OUTPUT_VARIABLE root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
set(version_header "${root}/include/torch/headeronly/version.h")
if(NOT root OR NOT EXISTS "${version_header}" OR NOT EXISTS "${root}/lib/libtorch_cpu.so")
  message(FATAL_ERROR "WITH_TORCH needs PyTorch 2.10 or later, but found none in \"${root}\". "
    "Set INFINI_TORCH_ROOT, or give pip --no-build-isolation.")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${version_header}")
file(STRINGS "${version_header}" version REGEX "define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version "." version)
message(STATUS "Building the PyTorch kernels for ${version}, in ${root}")

add_library(infini_libtorch INTERFACE)
# Its headers come last, since they may hold another release of fmt.
target_compile_options(infini_libtorch INTERFACE "SHELL:-idirafter \"${root}/include\"")
target_link_libraries(infini_libtorch INTERFACE "${root}/lib/libtorch_cpu.so" "${root}/lib/libc10.so")

# With an allowlist, a table that has none of its operators is not compiled.
file(GLOB sources CONFIGURE_DEPENDS aten/*.cc)
file(GLOB tables CONFIGURE_DEPENDS tables/*.cc)
set(unknown ${INFINI_TORCH_OPERATORS})
foreach(table IN LISTS tables)
  file(READ "${table}" text)
  set(is_wanted OFF)
  foreach(name IN LISTS INFINI_TORCH_OPERATORS)
    if(text MATCHES "\n    {\"${name}\",")
      set(is_wanted ON)
      list(REMOVE_ITEM unknown ${name})
    endif()
  endforeach()
  if(is_wanted OR NOT INFINI_TORCH_OPERATORS)
    list(APPEND sources "${table}")
  endif()
endforeach()
if(unknown)
  message(FATAL_ERROR "INFINI_TORCH_OPERATORS names what the tables lack: ${unknown}")
endif()
set(allowlist "")
if(INFINI_TORCH_OPERATORS)
  string(REPLACE ";" "," allowlist ",${INFINI_TORCH_OPERATORS},")
endif()

add_library(infini_aten MODULE ${sources})
add_library(infini_torch MODULE loader.cc)
add_dependencies(infini_torch infini_aten)
foreach(target infini_aten infini_torch)
  infini_configure_target(${target})
  target_link_libraries(${target} PRIVATE infiniops ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "${INFINI_ORIGIN}" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  install(TARGETS ${target} LIBRARY DESTINATION lib)
endforeach()

# Most of the time goes on ATen's headers, so all is one compilation, with little to optimise.
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP aten)
target_compile_options(infini_aten PRIVATE -O1)
target_compile_definitions(infini_aten PRIVATE "INFINI_TORCH_OPERATORS=\"${allowlist}\"")
target_link_libraries(infini_aten PRIVATE infini_libtorch)
target_compile_definitions(infini_torch PRIVATE
  INFINI_TORCH_VERSION="${version}" INFINI_TORCH_LIBRARIES="${root}/lib")
