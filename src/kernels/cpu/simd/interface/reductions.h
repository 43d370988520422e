// Reductions, and searches through rows.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// NaN wins in the extremes. Those with positions keep the first of equal elements.
enum FoldKind : uint8_t {
  kSum,
  kProduct,
  kLargest,
  kSmallest,
  kLargestWithPosition,
  kSmallestWithPosition,
  kFoldKindCount,
};

// Rows of contiguous elements, to be combined with the totals so far.
struct FoldBlock {
  const void* input;
  int64_t pitch;
  int64_t rows;
  int64_t columns;
  void* totals;  // Of the input's type, except that sums of float32 are float64.
  int64_t* positions;
  int64_t first_position;  // That of the block's first element, along the axis that is reduced.
};

struct FoldKernels {
  void (*each_row)(const FoldBlock&);
  void (*each_column)(const FoldBlock&);
};

// The sums of x - centre and of its square. The centre is near the mean.
struct Moments {
  float centre;
  float sum;
  float squares;
};

// A box by its corners.
enum BoxField : uint8_t { kLowY, kLowX, kHighY, kHighX, kArea, kBoxFieldCount };

// Each row is added to the totals, which are then stored as that row of the output.
struct RunningSums {
  const float* input;
  int64_t input_pitch;
  float* output;
  int64_t output_pitch;
  int64_t rows;
  int64_t columns;
  double* totals;
};

struct ReductionKernels {
  // Null for a type that a wider one serves.
  FoldKernels folds[kElementTypeCount][kFoldKindCount];
  Moments (*moments_of_row)(const float* input, int64_t count);
  // For few rows, since the sums are float32.
  void (*moments_of_columns)(const float* input, int64_t pitch, int64_t rows, int64_t columns,
                             Moments* moments);
  void (*add_to_running_sums)(RunningSums block);
  // The first position where sign * x is above the bound or x is NaN, or else `count`.
  int64_t (*find_above)(const float* input, int64_t count, float sign, float bound);
  // Whether the box's intersection over union with one of `count` others exceeds the threshold.
  // Those lie field by field, `pitch` apart, and each field is padded to whole vectors.
  bool (*overlaps_any)(const float* box, const float* others, int64_t pitch, int64_t count,
                       float threshold);
};

}  // namespace infini::cpu
