# The host's side needs no toolkit. The tests link it with emulated kernels too.
file(GLOB sources CONFIGURE_DEPENDS operators/*.cc nvidia/*.cc)
add_library(infini_cuda_host OBJECT EXCLUDE_FROM_ALL ${sources})
infini_configure_target(infini_cuda_host)
target_link_libraries(infini_cuda_host PUBLIC infiniops ${CMAKE_DL_LIBS})

if(NOT INFINI_CUDA_MAJOR)
  return()
endif()

# CMake's own CUDA language would tie the project to a CMake that is newer than the toolkit.
set(flags -std=c++17 -O3 -Xcompiler=-fPIC,-fvisibility=hidden --threads=0
  "-I${PROJECT_SOURCE_DIR}/include" "-I${PROJECT_SOURCE_DIR}/src"
  -DINFINI_WARP_SIZE=32 -DINFINI_MAX_BLOCKS=1048576
  "-DINFINI_HOST_DEVICE=__host__ __device__")
foreach(architecture IN LISTS INFINI_CUDA_ARCHITECTURES)
  list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(GET INFINI_CUDA_ARCHITECTURES -1 newest)
list(APPEND flags -gencode=arch=compute_${newest},code=compute_${newest})
if(INFINI_WERROR)
  list(APPEND flags --Werror=all-warnings)
endif()

file(GLOB sources CONFIGURE_DEPENDS device/*.cu nvidia/*.cu)
set(objects "")
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
  add_custom_command(OUTPUT "${object}" DEPENDS "${source}" DEPFILE "${object}.d"
    COMMAND "${INFINI_NVCC}" -ccbin "${CMAKE_CXX_COMPILER}" ${flags} -MD -MF "${object}.d"
      -c "${source}" -o "${object}"
    COMMENT "Building CUDA object ${name}.o" VERBATIM)
  list(APPEND objects "${object}")
endforeach()

add_library(infini_nvidia MODULE ${objects})
infini_configure_target(infini_nvidia)
target_link_libraries(infini_nvidia PRIVATE infini_cuda_host "${INFINI_CUDART}")
target_link_options(infini_nvidia PRIVATE LINKER:--no-undefined)
set_target_properties(infini_nvidia PROPERTIES
  INSTALL_RPATH "${INFINI_ORIGIN}" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
install(TARGETS infini_nvidia LIBRARY DESTINATION lib)
