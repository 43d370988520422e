// Elementwise work on quantised values.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// Bytes that stand for (byte - zero) * scale. The zero must pass ops::IsZeroPoint.
struct QuantizationParameters {
  float scale;
  float zero;
  bool is_signed;
};

struct IntegerKernels {
  void (*quantize)(const float* input, QuantizationParameters, uint8_t* output, int64_t count);
  void (*dequantize)(const uint8_t* input, QuantizationParameters, float* output, int64_t count);
  // The three parameters are those of a, b and the output, whose scale must be 1.
  void (*add)(const uint8_t* a, const uint8_t* b, const QuantizationParameters* parameters,
              uint8_t* output, int64_t count);
  // Both give each byte ^ flip.
  void (*flip_bytes)(const uint8_t* input, uint8_t flip, uint8_t* output, int64_t count);
  void (*widen_bytes)(const uint8_t* input, uint8_t flip, uint16_t* output, int64_t count);
  // These sum the values in so many 32-bit words, and wrap around.
  using SumWords = int32_t (*)(const float* words, int64_t count);
  SumWords sum_int8;
  SumWords sum_int16;
};

}  // namespace infini::cpu
