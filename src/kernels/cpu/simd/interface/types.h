// What the microkernels of all families share.
#pragma once

#include <cstdint>

namespace infini::cpu {

// The types that kernels read and write. In registers, all are float32.
enum FloatType : uint8_t { kFloat32, kFloat16, kBFloat16, kFloatTypeCount };

template <typename Kernel>
using ByType = Kernel[kFloatTypeCount];

// Bounds for a result, which is how relu and its kin stay in registers. NaN passes through.
struct Bounds {
  float low;
  float high;
};

constexpr Bounds kUnbounded{-__builtin_inff(), __builtin_inff()};

}  // namespace infini::cpu
