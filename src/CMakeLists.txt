add_library(infini_base OBJECT base/format.cc base/leaf_lock.cc)
infini_configure_target(infini_base)
target_link_libraries(infini_base PUBLIC infini_fmt)

file(GLOB_RECURSE runtime CONFIGURE_DEPENDS rt/*.cc)
infini_add_layer(infinirt PACKAGE InfiniRT SOURCES ${runtime})

file(GLOB_RECURSE operators CONFIGURE_DEPENDS ops/*.cc)
infini_add_layer(infiniops PACKAGE InfiniOps BELOW InfiniRT SOURCES ${operators})
target_link_libraries(infiniops PUBLIC infinirt)
add_subdirectory(kernels/cpu)

file(GLOB_RECURSE engine CONFIGURE_DEPENDS engine/*.cc)
infini_add_layer(infinitensor PACKAGE InfiniTensor BELOW InfiniOps SOURCES ${engine})
target_link_libraries(infinitensor PUBLIC infiniops PRIVATE $<BUILD_INTERFACE:infini_protozero>)

if(NOT SKBUILD)
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" DESTINATION include)
endif()

if(GENERATE_PYTHON_BINDINGS)
  add_subdirectory(python)
endif()
