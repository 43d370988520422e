#pragma once

#include <cmath>

#include "infini/ops/definition.h"

namespace infini::ops {

inline bool IsByte(DataType dtype) { return dtype == DataType::kInt8 || dtype == DataType::kUInt8; }

// Whole, and in the range of one of those.
inline bool IsZeroPoint(double zero) {
  return zero >= -128 && zero <= 255 && zero == std::trunc(zero);
}

void RequireZeroPoint(const Inference& inference, const char* attribute);
void RequireByte(const Inference& inference, size_t input);

// The inputs of quantized_conv and quantized_matmul.
namespace quantized {
enum Input : size_t { kInput, kWeight, kBias, kResidual, kZero, kScale };
}

}  // namespace infini::ops
