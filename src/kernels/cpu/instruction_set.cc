// Chooses the microkernels for this CPU.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <vector>

#include "base/format.h"
#include "base/os/os.h"
#include "infini/ops/cpu.h"
#include "kernels/cpu/simd/microkernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace infini::cpu {

#define INFINI_DECLARE_ISA(name)           \
  namespace name {                         \
  extern const Microkernels kMicrokernels; \
  }
INFINI_DECLARE_ISA(avx512)
INFINI_DECLARE_ISA(avx2)
INFINI_DECLARE_ISA(sse4)
INFINI_DECLARE_ISA(neon)
INFINI_DECLARE_ISA(portable)

namespace {

struct Candidate {
  const Microkernels* table;
  bool supported;
};

// Best first. The checks mirror the compiler flags in this folder's CMakeLists.txt.
std::vector<Candidate> Candidates() {
  std::vector<Candidate> candidates;
#if defined(__x86_64__)
  // These also check that the operating system saves the wide registers.
  __builtin_cpu_init();
  const bool has_sse4 = __builtin_cpu_supports("sse4.2") && __builtin_cpu_supports("popcnt");
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  const bool has_avx2 = has_sse4 && has_f16c && __builtin_cpu_supports("avx2") &&
                        __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
                        __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  candidates.push_back({&avx512::kMicrokernels, has_avx512});
  candidates.push_back({&avx2::kMicrokernels, has_avx2});
  candidates.push_back({&sse4::kMicrokernels, has_sse4});
#elif defined(__aarch64__)
  candidates.push_back({&neon::kMicrokernels, true});
#endif
  candidates.push_back({&portable::kMicrokernels, true});
  return candidates;
}

#if defined(__x86_64__)
bool CpuHas(Extension extension) {
  enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };
  const auto has_bit = [](unsigned subleaf, Register name, int bit) {
    constexpr unsigned kExtendedFeatures = 7;
    std::array<unsigned, 4> registers{};
    __get_cpuid_count(kExtendedFeatures, subleaf, &registers[kEax], &registers[kEbx],
                      &registers[kEcx], &registers[kEdx]);
    return (registers[name] >> bit & 1) != 0;
  };
  __builtin_cpu_init();
  switch (extension) {
    case Extension::kAvxVnni: return has_bit(1, kEax, 4);
    case Extension::kAvx512Vnni: return has_bit(0, kEcx, 11);
    // On Intel's cores, that instruction multiplies no faster than FMA.
    case Extension::kAvx512Bf16: return has_bit(1, kEax, 5) && __builtin_cpu_is("amd");
    case Extension::kAmxInt8: return has_bit(0, kEdx, 25);
    case Extension::kAmxBf16: return has_bit(0, kEdx, 22);
    default: return false;
  }
}
#else
bool CpuHas(Extension extension) {
  switch (extension) {
    case Extension::kArmDot: return os::Has(os::ArmFeature::kDotProduct);
    case Extension::kArmI8mm: return os::Has(os::ArmFeature::kInt8MatMul);
    case Extension::kArmBf16: return os::Has(os::ArmFeature::kBFloat16);
    default: return false;
  }
}
#endif

const Microkernels& Choose() {
  const std::vector<Candidate> candidates = Candidates();
  const auto name_of = [](const Candidate& entry) { return std::string_view(entry.table->name); };
  auto highest = candidates.begin();
  if (const char* limit = std::getenv("INFINI_CPU_ISA"); limit != nullptr && *limit != '\0') {
    highest = std::find_if(candidates.begin(), candidates.end(),
                           [&](const Candidate& entry) { return name_of(entry) == limit; });
    if (highest == candidates.end()) {
      Fail("INFINI_CPU_ISA is \"{}\"; use one of {}", limit, Join(candidates, name_of));
    }
  }
  return *std::find_if(highest, candidates.end(), std::mem_fn(&Candidate::supported))->table;
}

}  // namespace

const Microkernels& Simd() {
  static const Microkernels& table = Choose();
  return table;
}

bool HasSmallCache() {
  static const int64_t bytes = os::Level2CacheBytes();
  return bytes > 0 && bytes < int64_t{1024} * 1024;
}

bool HasExtension(Extension extension) {
  if (extension == Extension::kNone) return true;
  const char* setting = std::getenv("INFINI_CPU_DOT");
  return (setting == nullptr || std::string_view(setting) != "0") && CpuHas(extension);
}

bool EnableExtension(Extension extension) {
  if (extension != Extension::kAmxInt8 && extension != Extension::kAmxBf16) return true;
  return os::RequestTileRegisters();
}

}  // namespace infini::cpu

std::string_view infini::ops::CpuInstructionSet() { return cpu::Simd().name; }
