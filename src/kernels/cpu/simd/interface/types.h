// What the microkernels of all families share.
#pragma once

#include <cstdint>

namespace infini::cpu {

// The types that kernels read and write. In registers, all are float32.
enum FloatType : uint8_t { kFloat32, kFloat16, kBFloat16, kFloatTypeCount };

template <typename Kernel>
using ByType = Kernel[kFloatTypeCount];

// The types that are computed in, numbered as in rt::DataType.
enum class ElementType : int8_t {
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kBool,
};

inline constexpr int kElementTypeCount = 13;

// For elements of 1, 2, 4 and 8 bytes.
template <typename Kernel>
using BySize = Kernel[4];

// Bounds for a result, which is how relu and its kin stay in registers. NaN passes through.
struct Bounds {
  float low;
  float high;
};

constexpr Bounds kUnbounded{-__builtin_inff(), __builtin_inff()};

}  // namespace infini::cpu
