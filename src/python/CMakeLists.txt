find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
# nanobind uses the stable ABI from Python 3.12 on.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
infini_configure_target(_core)
target_link_libraries(_core PRIVATE infinitensor infini_base)
target_compile_definitions(_core PRIVATE INFINI_VERSION="${PROJECT_VERSION}")

set(package "${PROJECT_SOURCE_DIR}/python/infini")
set(stubs "${CMAKE_CURRENT_BINARY_DIR}/ops.pyi")
# An editable install reads the package from the source tree, and so do type checkers.
if(SKBUILD_STATE STREQUAL "editable")
  list(APPEND stubs "${package}/ops.pyi")
endif()
add_custom_command(OUTPUT ${stubs}
  COMMAND "${Python_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py"
    $<TARGET_FILE:_core> "${package}/_signatures.py" ${stubs}
  DEPENDS _core infiniops write_stubs.py "${package}/_signatures.py" VERBATIM)
add_custom_target(infini_stubs ALL DEPENDS ${stubs})

# The name of this compiler's C++ library holds its version, which _cxx_library.py needs.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.so.6
  OUTPUT_VARIABLE cxx_library OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH "${cxx_library}" cxx_library)
cmake_path(GET cxx_library FILENAME cxx_library)
file(CONFIGURE OUTPUT cxx_library.txt CONTENT "${cxx_library}")

# In a wheel the prefix is the package's own folder, so it serves C and C++ programs too.
if(SKBUILD)
  set(destination .)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "${INFINI_ORIGIN}/lib")
else()
  set(destination python/infini)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "${INFINI_ORIGIN}/../../lib")
  install(DIRECTORY "${package}/" DESTINATION ${destination} PATTERN __pycache__ EXCLUDE)
endif()
install(TARGETS _core LIBRARY DESTINATION ${destination})
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/ops.pyi" "${CMAKE_CURRENT_BINARY_DIR}/cxx_library.txt"
  DESTINATION ${destination})
