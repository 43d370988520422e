// Convolution and pooling. Tensors are [batch, channels, spatial axes...].
#pragma once

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

struct Conv {
  static constexpr const char* kName = "conv";
  enum Input : std::size_t { kInput, kWeight, kBias, kResidual };
  static Parameters Inputs() {
    return {{"input"}, {"weight"}, Optional("bias"), Optional("residual")};
  }
};

}  // namespace infini::schema
