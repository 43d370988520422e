// What the rules on quantised models share.
#pragma once

#include <optional>

#include "engine/graph/graph.h"
#include "infini/ops/schemas/quantization.h"

namespace infini::engine {

// Scales lie between these and their reciprocals, so the product of two is a normal float32.
inline constexpr double kMaxActivationScale = 1e15;
inline constexpr double kMaxWeightScale = 1e20;

// A tensor of int8 or uint8 that stands for (integers - zero) * scale.
struct QuantizedValue {
  Value* integers;
  double scale;
  double zero;
};

// What `value` is dequantised from, if that has one constant scale and zero point.
std::optional<QuantizedValue> QuantizedSourceOf(const Value* value);

}  // namespace infini::engine
