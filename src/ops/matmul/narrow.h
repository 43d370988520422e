#pragma once

#include "infini/ops/kernel.h"

namespace infini::ops {

// The weight of narrow_matmul and narrow_gather: a matrix [rows, depth] of float32 values. It is
// stored in a float type, or as codes that stand for (code - zero) * scale, with one scale and one
// zero for each block of a row. Codes of less than a byte share one, from its low bits up.
struct INFINI_API NarrowWeight {
  // Input 0 is the other factor, or the indices. Only narrow_matmul has the last two.
  enum Input : size_t { kWeight = 1, kScales, kZeros, kBias, kResidual };

  explicit NarrowWeight(const Problem& problem);

  bool has_codes() const { return bits != 0; }
  // Where no zeros are given.
  int64_t middle_code() const { return int64_t{1} << (bits - 1); }

  int64_t bits;
  int64_t block_size;
  int64_t rows;
  int64_t depth;
};

}  // namespace infini::ops
