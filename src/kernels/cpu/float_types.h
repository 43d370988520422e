// The drivers' side of the types that microkernels read and write.
#pragma once

#include <cstddef>
#include <cstdint>

#include "infini/rt/data_type.h"
#include "kernels/cpu/simd/microkernels.h"

namespace infini::cpu {

inline bool IsFloatType(rt::DataType dtype) {
  return dtype == rt::DataType::kFloat32 || IsHalf(dtype);
}

inline FloatType FloatTypeOf(rt::DataType dtype) {
  if (dtype == rt::DataType::kFloat32) return kFloat32;
  return dtype == rt::DataType::kFloat16 ? kFloat16 : kBFloat16;
}

inline int64_t BytesOf(FloatType type, int64_t elements) {
  return elements * (type == kFloat32 ? 4 : 2);
}

inline const void* Advance(const void* data, FloatType type, int64_t elements) {
  return static_cast<const std::byte*>(data) + BytesOf(type, elements);
}

inline void* Advance(void* data, FloatType type, int64_t elements) {
  return static_cast<std::byte*>(data) + BytesOf(type, elements);
}

// A contiguous run as floats: itself, or else `scratch`, which gets its values. Null stays null.
const float* Widen(const void* data, FloatType type, int64_t count, float* scratch);

}  // namespace infini::cpu
