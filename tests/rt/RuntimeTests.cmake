# The one contract suite runs on the CPU and on each simulated SDK, each in a process of its own.
if("cpu" IN_LIST INFINI_ENABLED_BACKENDS)
  add_test(NAME rt.cpu COMMAND rt_tests)
endif()

get_property(sdks GLOBAL PROPERTY INFINI_SIMULATED_SDKS)
foreach(sdk IN LISTS sdks)
  get_target_property(environment sim_${sdk} INFINI_ENVIRONMENT)
  add_test(NAME rt.${sdk} COMMAND rt_tests --gtest_filter=Contract.*:Simulated.*:LikeCuda.*:Xre.*)
  set_tests_properties(rt.${sdk} PROPERTIES ENVIRONMENT "${environment}")
endforeach()

if(NOT INFINI_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME rt.installed COMMAND "${CMAKE_COMMAND}"
    "-DBUILD=${PROJECT_BINARY_DIR}" "-DEXAMPLE=${PROJECT_SOURCE_DIR}/examples/runtime"
    "-DGENERATOR=${CMAKE_GENERATOR}" "-DCOMPILER=${CMAKE_CXX_COMPILER}"
    "-DBACKENDS=${INFINI_ENABLED_BACKENDS}" -P "${CMAKE_CURRENT_LIST_DIR}/installed_consumer.cmake")
endif()
