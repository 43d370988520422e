#pragma once

#include "infini/ops/definition.h"

namespace infini::ops {

inline bool IsByte(DataType dtype) { return dtype == DataType::kInt8 || dtype == DataType::kUInt8; }

void RequireByte(const Inference& inference, size_t input);

// The inputs of quantized_conv and quantized_matmul.
namespace quantized {
enum Input : size_t { kInput, kWeight, kBias, kResidual, kZero, kScale };
}

}  // namespace infini::ops
