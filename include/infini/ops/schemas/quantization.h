// Quantisation, in which an integer q stands for (q - zero) * scale.
#pragma once

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

// quantize and dequantize. The scale and the zero point are float32, and broadcast.
struct Quantization {
  enum Input : std::size_t { kInput, kScale, kZero };
  static Parameters Inputs() { return {{"input"}, {"scale"}, {"zero"}}; }
};

// conv on int8. Its inputs lie where those of an int8 matmul do, so the two share their code.
struct QuantizedConv {
  static constexpr const char* kName = "quantized_conv";
  enum Input : std::size_t { kInput, kWeight, kBias, kResidual, kInputZero, kScales, kWeightZero };
  static Parameters Inputs() {
    return {{"input"},
            {"weight"},
            Optional("bias"),
            Optional("residual"),
            Optional("input_zero"),
            Optional("scales"),
            Optional("weight_zero")};
  }
};

}  // namespace infini::schema
