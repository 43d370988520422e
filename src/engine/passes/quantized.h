// What the rules on quantised models share.
#pragma once

#include <optional>

#include "engine/graph/graph.h"
#include "infini/ops/schemas/quantization.h"

namespace infini::engine {

// A tensor of int8 or uint8 that stands for (integers - zero) * scale.
struct QuantizedValue {
  Value* integers;
  double scale;
  double zero;
};

// What `value` is dequantised from, if that has one constant scale and zero point.
std::optional<QuantizedValue> QuantizedSourceOf(const Value* value);

}  // namespace infini::engine
