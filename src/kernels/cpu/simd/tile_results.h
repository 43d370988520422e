// The epilogue of the tiles whose words hold several values.
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {

// Writes the sums of one tile, with rows a panel's width apart. Each begins with its column's word
// of `starts`. It gives the place where the next tile goes on prefetching.
struct TileSummer {
  static constexpr int64_t kMaxRows = 16;

  const char* (*sum)(const GemmStrip& strip, int64_t first_row, int64_t row_count,
                     const char* prefetch, const float* starts, float* sums);
  int64_t rows;
};

// Named for what the sums are.
void ComputeFromIntegers(const GemmStrip& strip, TileSummer summer);
void ComputeFromFloats(const GemmStrip& strip, TileSummer summer);

}  // namespace infini::cpu::INFINI_ISA
