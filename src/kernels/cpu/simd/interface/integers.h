// Quantisation, and the int8 GEMM tile.
#pragma once

#include "kernels/cpu/simd/interface/gemm.h"

namespace infini::cpu {

// Bytes that stand for (byte - zero) * scale. To encode, the zero must pass ops::IsZeroPoint.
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
};

// Rows of A times one panel of signed B, summed exactly in int32. Depth is counted in
// words of 32 bits, which hold several values. Offsets count bytes, and pitches elements.
struct IntegerStrip {
  enum Result : uint8_t { kSums, kFloats, kBytes };

  const uint8_t* const* rows;
  int64_t row_count;
  const Segment* segments;
  int64_t segment_count;
  const int32_t* panel;  // Depth by columns, the columns padded to whole vectors.
  int64_t columns;
  // real = clamp((start + product) * scale + bias + residual). These three are padded too.
  const int32_t* starts;
  const float* scales;
  const float* biases;
  const float* residual;  // May be null.
  int64_t residual_pitch;
  Bounds bounds;
  Result result;
  QuantizationParameters quantization;
  void* output;
  int64_t output_pitch;
  const char* prefetch;
  int64_t prefetch_step;
};

struct IntegerGemmKernels {
  int64_t tile_rows;
  void (*of_int16)(const IntegerStrip&);  // A word is two values of 16 bits.
  void (*of_int8)(const IntegerStrip&);   // Four bytes. Null, or only if HasInt8DotProduct().
  bool has_signed_bytes;                  // In A. Otherwise its values are unsigned.
};

}  // namespace infini::cpu
