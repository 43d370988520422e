# The microkernels, which are part of libinfiniops.
file(GLOB microkernels CONFIGURE_DEPENDS *.cc)

# Compiles them for one instruction set. instruction_set.cc checks the CPU for the same flags.
function(infini_add_instruction_set name highway_target)
  set(target infini_simd_${name})
  add_library(${target} OBJECT ${microkernels})
  infini_configure_target(${target})
  target_link_libraries(${target} PRIVATE infini_highway)
  # Contraction could round a loop's body and its remainder differently.
  target_compile_options(${target} PRIVATE
    -ffp-contract=off -fno-exceptions -fno-math-errno -fno-trapping-math ${ARGN})
  target_compile_definitions(${target} PRIVATE
    INFINI_ISA=${name} INFINI_ISA_NAME="${name}" "INFINI_HWY_TARGET=${highway_target}"
    HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES
    NDEBUG HWY_IS_DEBUG_BUILD=0) # Highway's assertions would need its library.
  target_sources(infiniops PRIVATE $<TARGET_OBJECTS:${target}>)
  set_property(GLOBAL APPEND PROPERTY INFINI_INSTRUCTION_SETS ${name})
endfunction()

infini_add_instruction_set(portable HWY_SCALAR -DHWY_BASELINE_TARGETS=HWY_SCALAR)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(sse4 -msse4.2 -mpopcnt)
  set(avx2 ${sse4} -mavx2 -mfma -mf16c -mbmi -mbmi2)
  infini_add_instruction_set(sse4 HWY_SSE4 ${sse4})
  infini_add_instruction_set(avx2 HWY_AVX2 ${avx2})
  infini_add_instruction_set(avx512 HWY_AVX3
    ${avx2} -mavx512f -mavx512cd -mavx512bw -mavx512dq -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # Later Highway releases have several NEON targets, so any from that range will do. Its
  # functions only inline where AES is enabled; no AES instruction is used, so none is checked for.
  # GCC's early scheduling would move so many loads ahead that the tiles' sums are spilled.
  infini_add_instruction_set(neon "HWY_NEON*3"
    $<$<NOT:$<PLATFORM_ID:Darwin>>:-march=armv8-a+crypto> # Apple's default has it.
    $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
endif()
