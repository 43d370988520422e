# How every target of the project is compiled, and how the three layers are installed.
include(CMakePackageConfigHelpers)

if(APPLE)
  set(INFINI_ORIGIN "@loader_path")
else()
  set(INFINI_ORIGIN "$ORIGIN")
endif()

# Most of a file's time goes on the standard headers, so a folder's files share one compilation.
# Their private names must then differ, unless a file has the property SKIP_UNITY_BUILD_INCLUSION.
function(infini_unite_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${INFINI_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

function(infini_configure_target target)
  target_include_directories(${target} PRIVATE
    "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
  # The hot loops are vectorised by hand, so -O3 would only lengthen the build. A parent project
  # that names no build type still gets fast kernels.
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<CONFIG:Release,>:-O2>
    $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition> $<$<BOOL:${INFINI_WERROR}>:-Werror>)
  # Plain loops that ask for it are vectorised. That needs no OpenMP library.
  target_compile_options(${target} PRIVATE -fopenmp-simd
    $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
  if(INFINI_PORTABLE)
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
  endif()
  infini_unite_folders(${target})
  if(INFINI_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${INFINI_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${INFINI_SANITIZE})
  endif()
endfunction()

# A shared library that installs as part of the CMake package PACKAGE, with a file for pkg-config.
function(infini_add_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PACKAGE;DESCRIPTION;REQUIRES" "SOURCES")
  add_library(${target} SHARED ${arg_SOURCES} $<TARGET_OBJECTS:infini_base>)
  add_library(${arg_PACKAGE}::${target} ALIAS ${target})
  infini_configure_target(${target})
  target_include_directories(${target} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
  target_compile_features(${target} INTERFACE cxx_std_17)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:infini_fmt> Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "${INFINI_ORIGIN}" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  install(TARGETS ${target} EXPORT ${arg_PACKAGE}Targets LIBRARY DESTINATION lib)
  configure_file("${PROJECT_SOURCE_DIR}/cmake/library.pc.in" ${target}.pc @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${target}.pc" DESTINATION lib/pkgconfig)
  # A host may close its plug-ins, but the threads of our pool go on running this code.
  target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>)
endfunction()

# Finding the package also finds the one BELOW it. CONFIG names its template in this folder.
function(infini_add_package package)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "BELOW;CONFIG" "")
  set(destination lib/cmake/${package})
  set(config "${CMAKE_CURRENT_BINARY_DIR}/${package}Config")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/${arg_CONFIG}.cmake.in" "${config}.cmake" @ONLY)
  write_basic_package_version_file("${config}Version.cmake" COMPATIBILITY AnyNewerVersion)
  install(EXPORT ${package}Targets NAMESPACE ${package}:: DESTINATION ${destination})
  install(FILES "${config}.cmake" "${config}Version.cmake" DESTINATION ${destination})
endfunction()
