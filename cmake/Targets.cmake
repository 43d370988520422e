# How every target of the project is compiled, and how the three layers are installed.
include(CMakePackageConfigHelpers)

if(APPLE)
  set(INFINI_ORIGIN "@loader_path")
else()
  set(INFINI_ORIGIN "$ORIGIN")
endif()

function(infini_configure_target target)
  target_include_directories(${target} PRIVATE
    "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
  # The hot loops are vectorised by hand, so -O3 would only lengthen the build.
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<CONFIG:Release>:-O2>
    $<$<BOOL:${INFINI_WERROR}>:-Werror>)
  if(INFINI_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${INFINI_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${INFINI_SANITIZE})
  endif()
endfunction()

# A shared library that installs as the CMake package PACKAGE, on top of the package BELOW.
function(infini_add_layer target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PACKAGE;BELOW" "SOURCES")
  add_library(${target} SHARED ${arg_SOURCES} $<TARGET_OBJECTS:infini_base>)
  add_library(${arg_PACKAGE}::${target} ALIAS ${target})
  infini_configure_target(${target})
  target_compile_features(${target} INTERFACE cxx_std_17)
  target_include_directories(${target} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:infini_fmt> Threads::Threads)
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "${INFINI_ORIGIN}" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION infini/lib)
    return()
  endif()
  set(destination lib/cmake/${arg_PACKAGE})
  set(config "${CMAKE_CURRENT_BINARY_DIR}/${arg_PACKAGE}Config")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/LayerConfig.cmake.in" "${config}.cmake" @ONLY)
  write_basic_package_version_file("${config}Version.cmake" COMPATIBILITY AnyNewerVersion)
  install(TARGETS ${target} EXPORT ${arg_PACKAGE}Targets LIBRARY DESTINATION lib)
  install(EXPORT ${arg_PACKAGE}Targets NAMESPACE ${arg_PACKAGE}:: DESTINATION ${destination})
  install(FILES "${config}.cmake" "${config}Version.cmake" DESTINATION ${destination})
endfunction()
