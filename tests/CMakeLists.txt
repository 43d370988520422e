if(INFINI_GOOGLETEST_SOURCE_DIR)
  # For a cross build, where the system's libraries are for another architecture.
  set(INSTALL_GTEST OFF)
  add_subdirectory("${INFINI_GOOGLETEST_SOURCE_DIR}" googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest CONFIG REQUIRED)
endif()

function(infini_configure_tests target)
  infini_configure_target(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_include_directories(${target} PRIVATE .)
  target_link_libraries(${target} PRIVATE ${ARGN} GTest::gmock Threads::Threads)
endfunction()

# One program per folder, each linked against no more than the layer that it tests.
function(infini_add_tests folder libraries)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_tests ${sources} ${ARGN})
  infini_configure_tests(${folder}_tests ${libraries} infini_base GTest::gmock_main)
endfunction()

infini_add_tests(rt "infinirt;${CMAKE_DL_LIBS}")
add_subdirectory(sim/sdk)
include(rt/RuntimeTests.cmake)
if(INFINI_RUNTIME_ONLY)
  return()
endif()

if(WITH_TORCH)
  add_subdirectory(sim/torch)
endif()

file(GLOB sources CONFIGURE_DEPENDS support/*.cc sim/*.cc)
add_library(test_support STATIC ${sources})
infini_configure_tests(test_support infiniops infini_fmt infini_protozero)

# The thread pool, the cgroup's quota and the arena are not exported, so their tests compile them in.
infini_add_tests(ops "test_support;infiniops;infiniop"
  "${PROJECT_SOURCE_DIR}/src/ops/host/parallel.cc" "${PROJECT_SOURCE_DIR}/src/ops/host/cgroup.cc")
infini_add_tests(kernels "test_support;infiniops")
infini_add_tests(engine "test_support;infinitensor;infini_protozero" "${PROJECT_SOURCE_DIR}/src/engine/plan/arena.cc")

foreach(folder ops engine)
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endforeach()

# The kernels that choose among tiles, with these variables in their environment.
function(infini_add_tile_test name)
  add_test(NAME kernels.${name} COMMAND kernels_tests --gtest_filter=Quantized.*:*Rounded.*)
  set_tests_properties(kernels.${name} PROPERTIES
    ENVIRONMENT "${ARGN}" SKIP_REGULAR_EXPRESSION "this CPU lacks")
endfunction()

get_property(instruction_sets GLOBAL PROPERTY INFINI_INSTRUCTION_SETS)
foreach(isa IN LISTS instruction_sets)
  add_test(NAME kernels.${isa} COMMAND kernels_tests)
  set_tests_properties(kernels.${isa} PROPERTIES
    ENVIRONMENT INFINI_CPU_ISA=${isa} SKIP_REGULAR_EXPRESSION "this CPU lacks")
  if(NOT INFINI_SANITIZE)
    add_test(NAME isolation.${isa} COMMAND "${CMAKE_COMMAND}" -DNM=${CMAKE_NM} -DISA=${isa}
      "-DOBJECTS=$<TARGET_OBJECTS:infini_simd_${isa}>" -P "${CMAKE_CURRENT_SOURCE_DIR}/kernels/isolation.cmake")
  endif()
  if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT INFINI_SANITIZE AND NOT isa STREQUAL "portable")
    add_test(NAME spills.${isa} COMMAND_EXPAND_LISTS COMMAND python3
      "${CMAKE_CURRENT_SOURCE_DIR}/kernels/spills.py" "${CMAKE_OBJDUMP}" "$<TARGET_OBJECTS:infini_simd_${isa}>")
  endif()
  if(isa MATCHES "avx|neon")
    infini_add_tile_test(${isa}.without_dot INFINI_CPU_ISA=${isa} INFINI_CPU_DOT=0)
  endif()
endforeach()
if(CMAKE_CROSSCOMPILING AND "neon" IN_LIST instruction_sets)
  infini_add_tile_test(neon.without_i8mm QEMU_CPU=neoverse-n1)
endif()
