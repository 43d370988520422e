# Builds examples/runtime against an install that has been moved, and runs it on the CPU and on the
# simulated XRE. Only the consumer's CMake variable says where that is.
cmake_minimum_required(VERSION 3.22)
set(work "${BUILD}/installed_consumer")

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

file(REMOVE_RECURSE "${work}")
run("${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${work}/staged")
file(RENAME "${work}/staged" "${work}/prefix")
unset(ENV{InfiniRT_KUNLUN_ROOT})
unset(ENV{XRE_ROOT})
run("${CMAKE_COMMAND}" -S "${EXAMPLE}" -B "${work}/build" -G "${GENERATOR}"
  "-DCMAKE_CXX_COMPILER=${COMPILER}" "-DCMAKE_PREFIX_PATH=${work}/prefix"
  "-DInfiniRT_KUNLUN_ROOT=${BUILD}/sim/kunlun")
run("${CMAKE_COMMAND}" --build "${work}/build")

foreach(device cpu kunlun)
  if(device IN_LIST BACKENDS)
    run("${work}/build/round_trip" ${device})
    if(NOT output STREQUAL "${device}:0 gave back: hello, ******\n")
      message(FATAL_ERROR "round_trip printed: ${output}")
    endif()
  endif()
endforeach()
file(REMOVE_RECURSE "${work}")
