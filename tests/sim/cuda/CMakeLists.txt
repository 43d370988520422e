# The CUDA module with its kernels compiled for the host, and what it needs to run on the simulated SDK.
set(root "${PROJECT_BINARY_DIR}/sim/nvidia")

function(infini_configure_emulation target folder)
  infini_configure_target(${target})
  target_include_directories(${target} PRIVATE include ..)
  target_compile_definitions(${target} PRIVATE SIM_CUDA_MAJOR=${SIM_CUDA_MAJOR})
  target_link_libraries(${target} PRIVATE sim_nvidia)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${root}/${folder}")
endfunction()

# The SDK's other tests are of a device without kernels, so this hides any real module from them.
add_library(sim_no_kernels MODULE no_kernels.cc)
infini_configure_emulation(sim_no_kernels modules)
set_target_properties(sim_no_kernels PROPERTIES OUTPUT_NAME infini_nvidia)

add_custom_target(cuda_emulation)

foreach(library cublasLt.so.${SIM_CUDA_MAJOR} cudnn.so.9)
  string(REGEX MATCH "^[a-z]+" name ${library})
  add_library(sim_${name} MODULE EXCLUDE_FROM_ALL ${name}.cc)
  infini_configure_emulation(sim_${name} lib64)
  set_target_properties(sim_${name} PROPERTIES OUTPUT_NAME ${library} SUFFIX "")
  target_compile_options(sim_${name} PRIVATE -O3)
  add_dependencies(cuda_emulation sim_${name})
endforeach()

# It is not sanitized, since it switches stacks.
add_library(sim_emulator OBJECT EXCLUDE_FROM_ALL blocks.cc checked_kernels.cc)
infini_configure_emulation(sim_emulator "")
set(register_kernel _ZN6infini3ops14RegisterKernelENS0_6KernelE)
target_compile_definitions(sim_emulator PRIVATE SIM_REGISTER_KERNEL="${register_kernel}")
target_link_libraries(sim_emulator PRIVATE infini_fmt)
target_link_options(sim_emulator INTERFACE LINKER:--wrap=${register_kernel})

file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/kernels/cuda/device/*.cu")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX SKIP_UNITY_BUILD_INCLUSION ON)
set(sanitizers -fsanitize=address,alignment,shift,integer-divide-by-zero -fno-sanitize-recover=all)
foreach(warp_size 32 64)
  set(target sim_kernels_${warp_size})
  add_library(${target} MODULE EXCLUDE_FROM_ALL ${kernels})
  infini_configure_emulation(${target} warp${warp_size})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME infini_nvidia CXX_STANDARD 17)
  # With few blocks, every kernel has to loop.
  target_compile_definitions(${target} PRIVATE INFINI_WARP_SIZE=${warp_size} INFINI_MAX_BLOCKS=3)
  target_compile_options(${target} PRIVATE -O1 -g1 -fno-strict-aliasing -Wno-unknown-pragmas
    --param=asan-stack=0 ${sanitizers})
  target_link_options(${target} PRIVATE ${sanitizers})
  target_link_libraries(${target} PRIVATE infini_cuda_host infini_base sim_emulator)
  add_dependencies(cuda_emulation ${target})
endforeach()
