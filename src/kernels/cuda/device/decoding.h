// Attention for a few queries. The keys are split between blocks, whose results are then merged.
#pragma once

#include <cstddef>

#include "kernels/cuda/device/walk.h"

namespace infini::cuda {

struct DecodingCall {
  struct Steps {
    int64_t row;
    int64_t column;
  };

  Walk heads;         // Over the query, the key, the value and the mask, in row-major order.
  Walk output_heads;  // Likewise.
  int64_t group;      // So many heads in a row have the same keys and values.
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  Steps query_steps;
  Steps key_steps;
  Steps value_steps;
  Steps mask_steps;
  Steps output_steps;
  float query_factor;  // Before the product.
  float scale;         // After it.
  bool is_causal;
  bool drops_nan;
  bool zeroes_masked_rows;
  Target output;
  Source query;
  Source key;
  Source value;
  Source mask;  // It may be null.
  float* workspace;
};

std::size_t DecodingWorkspaceBytes(const DecodingCall& call);
void LaunchDecoding(const DecodingCall& call, void* stream);

}  // namespace infini::cuda
