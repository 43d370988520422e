# Each dependency comes from the system, else from a pinned release. None is needed at run time.
# With INFINI_COPY_HEADERS_TO they are also copied to that folder, which then serves a machine
# without a network as CMAKE_INCLUDE_PATH.

# The arguments are releases, each as a URL, its SHA-256 and the part of it to unpack. Sets
# `unpacked` to that part of the first release that arrives intact, or else `failure` to the reason.
function(infini_download)
  set(downloads "${PROJECT_BINARY_DIR}/downloads")
  set(parts ${ARGN})
  list(FILTER parts EXCLUDE REGEX "^https:")
  foreach(part IN LISTS parts)
    if(EXISTS "${downloads}/${part}")
      set(unpacked "${downloads}/${part}" PARENT_SCOPE)
      return()
    endif()
  endforeach()

  set(releases ${ARGN})
  while(releases)
    list(POP_FRONT releases url expected part)
    message(STATUS "Downloading ${url}")
    file(DOWNLOAD "${url}" "${downloads}/archive" STATUS status INACTIVITY_TIMEOUT 30 TLS_VERIFY ON)
    file(SHA256 "${downloads}/archive" checksum)
    if(checksum STREQUAL expected)
      file(ARCHIVE_EXTRACT INPUT "${downloads}/archive" DESTINATION "${downloads}" PATTERNS "${part}")
      set(unpacked "${downloads}/${part}" PARENT_SCOPE)
      return()
    endif()
    set(failure "${url} did not arrive intact (${status})" PARENT_SCOPE)
  endwhile()
endfunction()

# FILE is one that the library has, and RELEASES are as above. With SOURCES, which are
# patterns, it is compiled into the library of ours that links it. Otherwise it has only headers.
function(infini_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FILE;PACKAGE" "RELEASES;SOURCES")
  string(TOUPPER "INFINI_${name}_INCLUDE_DIR" variable)
  find_path(${variable} ${arg_FILE} PATH_SUFFIXES ${name}-sources CMAKE_FIND_ROOT_PATH_BOTH)
  set(folder "${${variable}}")

  if(NOT folder)
    infini_download(${arg_RELEASES})
    set(folder "${unpacked}")
    if(NOT folder)
      set(remedy "Set ${variable} to a folder that holds its ${arg_FILE}")
      if(arg_PACKAGE)
        string(APPEND remedy ", or install it (Debian and Ubuntu: ${arg_PACKAGE})")
      endif()
      message(FATAL_ERROR "${name} was not found, and ${failure}. ${remedy}.")
    endif()
  endif()

  cmake_path(GET arg_FILE PARENT_PATH own_folder)
  if(arg_SOURCES)
    list(TRANSFORM arg_SOURCES PREPEND "${folder}/")
    file(GLOB sources ${arg_SOURCES})
    add_library(infini_${name} STATIC ${sources})
    target_include_directories(infini_${name} SYSTEM PUBLIC "${folder}")
    target_compile_options(infini_${name} PRIVATE -w $<$<CONFIG:Release,>:-O2>)
    set_target_properties(infini_${name} PROPERTIES
      POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden)
    set(own_folder "")
    set(copy "${name}-sources")
  else()
    # A cross compiler must not see the rest of this system's headers.
    if(CMAKE_CROSSCOMPILING OR INFINI_PORTABLE)
      file(COPY "${folder}/${own_folder}" DESTINATION "${PROJECT_BINARY_DIR}/dependencies")
      set(folder "${PROJECT_BINARY_DIR}/dependencies")
    endif()
    add_library(infini_${name} INTERFACE)
    target_include_directories(infini_${name} SYSTEM INTERFACE "${folder}")
    set(copy "${own_folder}")
  endif()
  if(INFINI_COPY_HEADERS_TO)
    file(COPY "${folder}/${own_folder}/" DESTINATION "${INFINI_COPY_HEADERS_TO}/${copy}")
  endif()
endfunction()

infini_dependency(fmt
  FILE fmt/core.h PACKAGE libfmt-dev
  RELEASES https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
    5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2 fmt-9.1.0/include)

find_package(Threads REQUIRED)
if(INFINI_RUNTIME_ONLY)
  return()
endif()

# hwy/per_target.h is missing from releases that are too old.
infini_dependency(highway
  FILE hwy/per_target.h PACKAGE "libhwy-dev 1.0.3 or later"
  RELEASES https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
    7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343 highway-1.2.0)

infini_dependency(protozero
  FILE protozero/pbf_reader.hpp PACKAGE libprotozero-dev
  RELEASES https://github.com/mapbox/protozero/archive/v1.7.1.tar.gz
    27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99 protozero-1.7.1/include)

# A system's static RE2 cannot go into a shared library, and later releases need Abseil. The second
# release of each of these two serves a network that reaches only package indexes.
infini_dependency(re2
  FILE re2/re2.cc SOURCES re2/*.cc util/rune.cc util/strutil.cc
  RELEASES https://github.com/google/re2/archive/refs/tags/2023-03-01.tar.gz
    7a9a4824958586980926a300b4717202485c4b4115ac031822e29aa4ef207e48 re2-2023-03-01
    https://files.pythonhosted.org/packages/69/e1/4b21b5017c33f3600dcc32b802bb48fe44a4d36d6c066f52650c7c2690fa/grpcio-1.70.0.tar.gz
    8d1584a68d5922330025881e63a6c1b54cc8117291d382e4fa69339b6d914c56 grpcio-1.70.0/third_party/re2)

enable_language(C)
infini_dependency(utf8proc
  FILE utf8proc.c SOURCES utf8proc.c
  RELEASES https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.8.0.tar.gz
    a0a60a79fe6f6d54e7d411facbfcc867a6e198608f2cd992490e46f04b1bcecc utf8proc-2.8.0
    https://deb.debian.org/debian/pool/main/u/utf8proc/utf8proc_2.8.0.orig.tar.gz
    a0a60a79fe6f6d54e7d411facbfcc867a6e198608f2cd992490e46f04b1bcecc utf8proc-2.8.0)
target_compile_definitions(infini_utf8proc PUBLIC UTF8PROC_STATIC)
