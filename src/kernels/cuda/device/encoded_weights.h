// Weights that are stored in fewer bits than they are computed in, and widen in registers.
#pragma once

#include "infini/ops/finding.h"
#include "kernels/cuda/device/elementwise.h"

namespace infini::cuda {

// An ops::EncodedWeight whose three parts are dense.
struct StoredWeight {
  Source values;
  Source scales;
  Source zeros;  // It may be null.
  int bits;      // 0 for a float type.
  int64_t rows;
  int64_t depth;
  int64_t pitch;  // Of the values, in elements.
  int64_t blocks;
  Divisor block_size;
};

// Some rows as dense float32. One whose index is out of range becomes 0.
struct WideningCall {
  StoredWeight weight;
  Source indices;  // Dense, or null for the first rows.
  int64_t count;
  float* output;
  ops::Finding* error_flag;
};

void LaunchWidening(const WideningCall& call, void* stream);

inline constexpr int kMaxGemvRows = 4;

// activation(a @ weight.T + bias + residual) for so few rows that the weight is read only once.
struct EncodedGemvCall {
  StoredWeight weight;
  int rows;
  int64_t a_offsets[kMaxGemvRows];
  int64_t residual_offsets[kMaxGemvRows];
  Activation activation;
  const float* a;
  const float* bias;      // It may be null.
  const float* residual;  // Likewise.
  float* output;          // Dense.
};

void LaunchEncodedGemv(const EncodedGemvCall& call, void* stream);

}  // namespace infini::cuda
