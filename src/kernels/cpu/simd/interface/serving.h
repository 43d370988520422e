// Attention over a cache in blocks, and sampling.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// The address of each key or value of one head. They are prefetched, so kRowsAhead more follow.
struct CacheRows {
  static constexpr int64_t kRowsAhead = 64;

  const void* const* rows;
  int64_t count;
  int64_t size;
};

// A few queries that read the cache where it is, as in decoding.
struct FewQueries {
  static constexpr int64_t kMost = 8;

  int64_t count;
  float* vectors;  // [count, size]: the queries, or the sums of values.
  float* scores;   // [count, score_pitch]
  int64_t score_pitch;
};

// Many queries meet one chunk of keys, with an online softmax. Each query is a column of `width`.
struct QueryPanel {
  const float* queries;  // [key_size, width]
  const float* keys;     // [count, key_size]
  const float* values;   // [count, value_size]
  int64_t count;
  int64_t key_size;
  int64_t value_size;
  const float* last_seen;  // The position of each query, relative to the chunk's first key.
  const float* slopes;     // Null without ALiBi.
  float* scores;           // Scratch of [count, width].
  float* largest;          // These three are updated. They start as -inf, 0 and 0.
  float* totals;
  float* sums;  // [value_size, width]
};

struct ServingKernels {
  static constexpr int64_t kLogitsPerBlock = 256;

  ByType<void (*)(const CacheRows& keys, const FewQueries&)> score_keys;
  ByType<void (*)(const CacheRows& values, const FewQueries&)> sum_values;
  ByType<void (*)(const CacheRows&, float* dense)> widen_rows;
  // output = input * factor. Gives whether all of that is finite.
  ByType<bool (*)(const float* input, float factor, void* output, int64_t count)> store_scaled;
  int64_t panel_width;
  void (*attend)(const QueryPanel&);

  // The largest of each block. Gives false if any is NaN.
  bool (*block_maxima)(const float* logits, int64_t count, float* maxima);
  // The sum of exp((logit - largest) * factor).
  double (*sum_of_weights)(const float* logits, int64_t count, float largest, float factor);
};

}  // namespace infini::cpu
