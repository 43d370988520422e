// What the operators on int8 and uint8 share.
#pragma once

#include <cmath>

#include "infini/ops/definition.h"

namespace infini::ops {

inline bool Is8BitInteger(DataType dtype) {
  return dtype == DataType::kInt8 || dtype == DataType::kUInt8;
}

// Whole, and in the range of one of those.
inline bool IsZeroPoint(double zero) {
  return zero >= -128 && zero <= 255 && zero == std::trunc(zero);
}

void RequireZeroPoint(const Inference& inference, const char* attribute);
void Require8BitInteger(const Inference& inference, size_t input);

// The rest is for int8 matmul and quantized_conv. `channel_axis` is the output's.

// Adds "to", "output_scale" and "output_zero" to `attributes`.
Attributes WithQuantizedOutput(Attributes attributes);
void Int8ProductType(Inference& inference);
// For the shape rule, once it has set the output's shape.
void CheckInt8ProductShapes(const Inference& inference, int64_t channel_axis);
// `multiply` is the float64 kernel for dense copies of the input and the weight.
PreparedKernel PrepareInt8Product(const Problem& problem, PreparedKernel multiply,
                                  int64_t channel_axis);

inline Operand DenseFloat64(const Operand& operand) {
  return {DataType::kFloat64, Layout::Dense(operand.shape())};
}

}  // namespace infini::ops
