# Header-only dependencies. Each comes from the system, else from a pinned release.
# With INFINI_COPY_HEADERS_TO they are also copied to that folder, which then serves a machine
# without a network as CMAKE_INCLUDE_PATH.

function(infini_header_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;URL;SHA256;FOLDER;PACKAGE" "")
  string(TOUPPER "INFINI_${name}_INCLUDE_DIR" variable)
  find_path(${variable} ${arg_HEADER} CMAKE_FIND_ROOT_PATH_BOTH)
  set(folder "${${variable}}")

  if(NOT folder)
    set(downloads "${PROJECT_BINARY_DIR}/downloads")
    set(folder "${downloads}/${arg_FOLDER}")
    if(NOT EXISTS "${folder}/${arg_HEADER}")
      message(STATUS "Downloading ${arg_URL}")
      set(archive "${downloads}/${name}.tar.gz")
      file(DOWNLOAD "${arg_URL}" "${archive}" STATUS status INACTIVITY_TIMEOUT 30 TLS_VERIFY ON)
      file(SHA256 "${archive}" checksum)
      if(NOT checksum STREQUAL arg_SHA256)
        message(FATAL_ERROR "${name} is not installed, and ${arg_URL} did not arrive intact "
          "(${status}). Install its headers (Debian and Ubuntu: ${arg_PACKAGE}), "
          "or set ${variable} to the folder that holds ${arg_HEADER}.")
      endif()
      file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${downloads}")
    endif()
  endif()

  if(INFINI_COPY_HEADERS_TO)
    cmake_path(GET arg_HEADER PARENT_PATH own_folder)
    file(COPY "${folder}/${own_folder}/" DESTINATION "${INFINI_COPY_HEADERS_TO}/${own_folder}")
  endif()

  add_library(infini_${name} INTERFACE)
  target_include_directories(infini_${name} SYSTEM INTERFACE "${folder}")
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
