# Each dependency comes from the system, else from a pinned release. With INFINI_COPY_HEADERS_TO,
# the header-only ones are also copied to that folder, which then serves a machine without a network
# as CMAKE_INCLUDE_PATH.

# Sets `folder` to the unpacked release. It reads its caller's arguments.
macro(infini_download name remedy)
  set(downloads "${PROJECT_BINARY_DIR}/downloads")
  set(folder "${downloads}/${arg_FOLDER}")
  if(NOT EXISTS "${folder}/${arg_HEADER}")
    message(STATUS "Downloading ${arg_URL}")
    set(archive "${downloads}/${name}.tar.gz")
    file(DOWNLOAD "${arg_URL}" "${archive}" STATUS status INACTIVITY_TIMEOUT 30 TLS_VERIFY ON)
    file(SHA256 "${archive}" checksum)
    if(NOT checksum STREQUAL arg_SHA256)
      message(FATAL_ERROR "${name} is not installed, and ${arg_URL} did not arrive intact "
        "(${status}). Install it (Debian and Ubuntu: ${arg_PACKAGE}), or ${remedy}.")
    endif()
    file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${downloads}")
  endif()
endmacro()

function(infini_header_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;URL;SHA256;FOLDER;PACKAGE" "")
  string(TOUPPER "INFINI_${name}_INCLUDE_DIR" variable)
  find_path(${variable} ${arg_HEADER} CMAKE_FIND_ROOT_PATH_BOTH)
  set(folder "${${variable}}")
  if(NOT folder)
    infini_download(${name} "set ${variable} to the folder that holds ${arg_HEADER}")
  endif()

  if(INFINI_COPY_HEADERS_TO)
    cmake_path(GET arg_HEADER PARENT_PATH own_folder)
    file(COPY "${folder}/${own_folder}/" DESTINATION "${INFINI_COPY_HEADERS_TO}/${own_folder}")
  endif()

  add_library(infini_${name} INTERFACE)
  target_include_directories(infini_${name} SYSTEM INTERFACE "${folder}")
endfunction()

# A downloaded one is compiled into our own library, from the files that SOURCES match.
function(infini_text_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;URL;SHA256;FOLDER;PACKAGE" "SOURCES")
  string(TOUPPER "INFINI_${name}" prefix)
  find_path(${prefix}_INCLUDE_DIR ${arg_HEADER})
  find_library(${prefix}_LIBRARY ${name})
  if(${prefix}_INCLUDE_DIR AND ${prefix}_LIBRARY)
    add_library(infini_${name} INTERFACE)
    target_include_directories(infini_${name} SYSTEM INTERFACE "${${prefix}_INCLUDE_DIR}")
    target_link_libraries(infini_${name} INTERFACE "${${prefix}_LIBRARY}")
    return()
  endif()

  infini_download(${name} "set WITH_TEXT off to do without strings")
  list(TRANSFORM arg_SOURCES PREPEND "${folder}/")
  file(GLOB sources ${arg_SOURCES})
  add_library(infini_${name} STATIC ${sources})
  target_include_directories(infini_${name} SYSTEM PUBLIC "${folder}")
  target_compile_definitions(infini_${name} PUBLIC UTF8PROC_STATIC)
  set_target_properties(infini_${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
endfunction()

infini_header_library(fmt
  HEADER fmt/core.h PACKAGE libfmt-dev FOLDER fmt-9.1.0/include
  URL https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
  SHA256 5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)

find_package(Threads REQUIRED)
if(INFINI_RUNTIME_ONLY)
  return()
endif()

# hwy/per_target.h is missing from releases that are too old.
infini_header_library(highway
  HEADER hwy/per_target.h PACKAGE "libhwy-dev 1.0.3 or later" FOLDER highway-1.2.0
  URL https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
  SHA256 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)

infini_header_library(protozero
  HEADER protozero/pbf_reader.hpp PACKAGE libprotozero-dev FOLDER protozero-1.7.1/include
  URL https://github.com/mapbox/protozero/archive/v1.7.1.tar.gz
  SHA256 27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99)

if(WITH_TEXT)
  enable_language(C)
  # The last release that does not need Abseil.
  infini_text_library(re2
    HEADER re2/re2.h PACKAGE libre2-dev FOLDER re2-2023-03-01
    SOURCES re2/*.cc util/rune.cc util/strutil.cc
    URL https://github.com/google/re2/archive/refs/tags/2023-03-01.tar.gz
    SHA256 7a9a4824958586980926a300b4717202485c4b4115ac031822e29aa4ef207e48)
  infini_text_library(utf8proc
    HEADER utf8proc.h PACKAGE libutf8proc-dev FOLDER utf8proc-2.9.0 SOURCES utf8proc.c
    URL https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.9.0.tar.gz
    SHA256 18c1626e9fc5a2e192311e36b3010bfc698078f692888940f1fa150547abb0c1)
endif()
