// Rounding float32 factors to pairs of 16 bits, for the tiles that multiply those faster.
#pragma once

#include "kernels/cpu/simd/interface/tiles.h"

namespace infini::cpu {

// The most values that a K block holds, and that share a scale.
inline constexpr int64_t kMaxBlockDepth = 768;

// Each row or column becomes its words times a scale. The scale is NaN if rounding would spoil it:
// if it is not finite, or extremely large or small, or for int16, if a few values dwarf the rest.
struct RowsToRound {
  const float* const* rows;
  int64_t row_count;
  const Segment* segments;
  int64_t segment_count;
  int64_t depth;  // Of all segments together.
  float* words;   // Each row's are written in whole vectors.
  int64_t pitch;
  float* scales;
};

struct RoundingKernels {
  void (*round_rows)(const RowsToRound&);
  // To a row of scales, followed by the words. One spoilt column makes the first scale NaN.
  void (*round_panel)(const float* panel, int64_t depth, int64_t width, float* rounded);
};

}  // namespace infini::cpu
