if(INFINI_GOOGLETEST_SOURCE_DIR)
  # For a cross build, where the system's libraries are for another architecture.
  set(INSTALL_GTEST OFF)
  add_subdirectory("${INFINI_GOOGLETEST_SOURCE_DIR}" googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest CONFIG REQUIRED)
endif()

# One program per folder, each linked against no more than the layer that it tests.
function(infini_add_tests folder layer)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_tests ${sources} ${ARGN} "${PROJECT_SOURCE_DIR}/src/base/format.cc")
  infini_configure_target(${folder}_tests)
  target_compile_options(${folder}_tests PRIVATE -O1)
  target_include_directories(${folder}_tests PRIVATE .)
  target_link_libraries(${folder}_tests PRIVATE
    ${layer} infini_fmt infini_protozero GTest::gmock_main Threads::Threads)
endfunction()

# The thread pool and the arena are not exported, so their tests compile them in.
infini_add_tests(rt infinirt)
infini_add_tests(ops infiniops support/arrays.cc "${PROJECT_SOURCE_DIR}/src/ops/host/parallel.cc")
infini_add_tests(kernels infiniops support/arrays.cc)
infini_add_tests(engine infinitensor support/arrays.cc support/onnx_builder.cc sim/opaque_device.cc
  "${PROJECT_SOURCE_DIR}/src/engine/exec/arena.cc")

foreach(folder rt ops engine)
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endforeach()

get_property(instruction_sets GLOBAL PROPERTY INFINI_INSTRUCTION_SETS)
foreach(isa IN LISTS instruction_sets)
  add_test(NAME kernels.${isa} COMMAND kernels_tests)
  set_tests_properties(kernels.${isa} PROPERTIES
    ENVIRONMENT INFINI_CPU_ISA=${isa} SKIP_REGULAR_EXPRESSION "this CPU lacks")
  if(NOT INFINI_SANITIZE)
    add_test(NAME isolation.${isa} COMMAND "${CMAKE_COMMAND}" -DNM=${CMAKE_NM} -DISA=${isa}
      "-DOBJECTS=$<TARGET_OBJECTS:infini_simd_${isa}>" -P "${CMAKE_CURRENT_SOURCE_DIR}/kernels/isolation.cmake")
  endif()
endforeach()
