// Weights that are stored in fewer bits than they are computed in, and widen in registers.
#pragma once

#include "infini/ops/finding.h"
#include "kernels/cuda/device/elementwise.h"

namespace infini::cuda {

enum class WeightFormat {
  kFloats,
  kUint2,
  kUint4,
  kUint8,
  // GGUF's.
  kQ4Plain,
  kQ4Offset,
  kQ5Plain,
  kQ5Offset,
  kQ8Plain,
  kQ4K,
  kQ5K,
  kQ6K,
};

// An ops::EncodedWeight whose parts are dense. Of GGUF's blocks, the values are the codes, and the
// scales are the headers, which hold all else. The two may lie apart, or mixed as in the file.
struct StoredWeight {
  WeightFormat format;
  Source values;
  Source scales;
  Source zeros;  // It may be null.
  int64_t rows;
  int64_t depth;
  int64_t pitch;   // Of the values, in elements. For GGUF, from one block to the next.
  int64_t blocks;  // Of a row.
  int64_t header_pitch;
  Divisor block_size;
};

// Some rows, dense, in float32 or bfloat16. One whose index is out of range becomes 0.
struct WideningCall {
  StoredWeight weight;
  Source indices;  // Dense, or null for the first rows.
  int64_t count;
  Target output;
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

// Rounds rows of float32 to a dense 16-bit matrix, in which no finite number becomes infinite. For
// float16, a row is first divided by its factor, a power of two that suits its largest number.
struct RoundingCall {
  Rows rows;
  const float* input;
  Target output;
  float* factors;
};

void LaunchRounding(const RoundingCall& call, void* stream);

}  // namespace infini::cuda
