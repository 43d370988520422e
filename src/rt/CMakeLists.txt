file(GLOB sources CONFIGURE_DEPENDS *.cc collectives/*.cc conformance/*.cc ../capi/rt/*.cc)
list(TRANSFORM INFINI_DRIVERS REPLACE ".+" "drivers/\\0.cc" OUTPUT_VARIABLE drivers)
infini_add_library(infinirt PACKAGE InfiniRT DESCRIPTION "Infini's device runtime"
  SOURCES ${sources} ${drivers} ../capi/boundary.cc)
list(JOIN INFINI_ENABLED_BACKENDS "\",\"" names)
target_compile_definitions(infinirt PRIVATE
  "INFINI_BUILT_DEVICES=\"${names}\"" "INFINI_BUILT_KUNLUN_ROOT=\"${INFINI_KUNLUN_ROOT}\"")
if(INFINI_CUDA_MAJOR)
  target_compile_definitions(infinirt PRIVATE INFINI_CUDA_MAJOR=${INFINI_CUDA_MAJOR})
endif()

infini_add_library(infiniccl PACKAGE InfiniRT DESCRIPTION "Infini's collectives, for C"
  REQUIRES infinirt SOURCES ../capi/ccl/collectives.cc ../capi/boundary.cc)
target_link_libraries(infiniccl PUBLIC infinirt)

set(with_variables "")
foreach(device IN LISTS INFINI_DEVICES)
  string(TOUPPER ${device} name)
  if(device IN_LIST INFINI_ENABLED_BACKENDS)
    string(APPEND with_variables "set(InfiniRT_WITH_${name} ON)\n")
  else()
    string(APPEND with_variables "set(InfiniRT_WITH_${name} OFF)\n")
  endif()
endforeach()
infini_add_package(InfiniRT CONFIG RuntimeConfig)
install(FILES "${PROJECT_SOURCE_DIR}/cmake/KunlunRoot.cmake" DESTINATION lib/cmake/InfiniRT)

if(INFINI_RUNTIME_ONLY)
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" DESTINATION include
    REGEX "/(infiniop|infinitensor|ops|engine)(\\.h)?$" EXCLUDE)
endif()
