// Facts about the CPU back end.
#pragma once

#include <string_view>

#include "infini/export.h"

namespace infini::ops {

// The instruction set in use: "avx512", "avx2", "sse4", "neon" or "portable". It is the best that
// the CPU has, at most the one named by the environment variable INFINI_CPU_ISA.
INFINI_API std::string_view CpuInstructionSet();

// The cores that this process may use, by its affinity mask and its cgroup's quota.
INFINI_API int DefaultThreadCount();

// The most threads that an eager call uses, for the whole process. It starts as the environment
// variable INFINI_NUM_THREADS, or else as DefaultThreadCount().
INFINI_API int ThreadCount();
INFINI_API void SetThreadCount(int count);

inline constexpr int kMaxThreads = 1024;

}  // namespace infini::ops
