// Attention over a cache in blocks, layers with a state, and sampling.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// Keys or values where they lie in the cache. They are read in tiles of kRowsAtOnce rows, all heads
// of one tile before the next. For prefetching, that many more addresses follow the last.
struct CacheRows {
  static constexpr int64_t kRowsAtOnce = 64;

  const void* const* rows;  // Of the first head.
  int64_t count;
  int64_t size;
  int64_t heads = 1;
  int64_t head_stride = 0;
};

// A few queries for each head of the cache, as in decoding.
struct FewQueries {
  static constexpr int64_t kMost = 8;

  int64_t count;
  float* vectors;  // [heads, count, size]: the queries, or the sums of values.
  float* scores;   // [heads, count, score_pitch]
  int64_t score_pitch;
};

// Turns one query's scores into weights, but for the division by their total.
struct ScoreRow {
  float* scores;
  int64_t count;
  float softcap;
  float slope;
  const float* distances;  // Null without ALiBi.
  float largest;           // These two are set.
  float total;
};

// Many queries meet one chunk of keys, with an online softmax. Each query is a column of `width`.
struct QueryPanel {
  const float* queries;  // [key_size, width]
  const float* keys;     // [count, key_size]
  const float* values;   // [count, value_size]
  int64_t count;
  int64_t key_size;
  int64_t value_size;
  float softcap;
  const float* positions;  // These three of each query count from the chunk's first key.
  const float* first_seen;
  const float* last_seen;
  const float* slopes;  // Null without ALiBi.
  float* scores;        // Scratch of [count, width].
  float* largest;       // These three are updated. They start as -FLT_MAX, 0 and 0.
  float* totals;
  float* sums;  // [value_size, width]
};

// One token of the gated delta rule, for one head.
struct DeltaStep {
  float* state;  // [rows, size]
  int64_t rows;
  int64_t size;
  const float* query;
  const float* key;
  const float* value;
  float decay;
  float beta;
  float* output;
};

// A few rows of A times some rows of an MXFP4 weight.
struct Mxfp4Product {
  static constexpr int64_t kMostRows = 4;

  const float* a[kMostRows];  // Each block of 32 has its even elements first, and then the odd.
  float* outputs[kMostRows];
  int64_t rows;
  const uint8_t* values;  // [columns, blocks, 16]
  const uint8_t* scales;  // [columns, blocks]
  int64_t columns;
  int64_t blocks;
  const float* bias;  // It may be null.
};

struct ServingKernels {
  static constexpr int64_t kLogitsPerBlock = 256;

  ByType<void (*)(const CacheRows& keys, const FewQueries&)> score_keys;
  ByType<void (*)(const CacheRows& values, const FewQueries&)> sum_values;
  ByType<void (*)(const CacheRows&, float* dense)> widen_rows;
  void (*weigh)(ScoreRow&);
  int64_t panel_width;
  void (*attend)(const QueryPanel&);

  // Gives the sum of squares.
  float (*square_sum)(const float* input, int64_t count);
  void (*delta_step)(const DeltaStep&);
  // sums += a * b
  void (*add_products)(const float* a, const float* b, float* sums, int64_t count);
  void (*multiply_mxfp4)(const Mxfp4Product&);

  // The largest of each block. Gives false if any is NaN.
  bool (*block_maxima)(const float* logits, int64_t count, float* maxima);
  // The sum of exp((logit - largest) * factor).
  double (*sum_of_weights)(const float* logits, int64_t count, float largest, float factor);
};

}  // namespace infini::cpu
