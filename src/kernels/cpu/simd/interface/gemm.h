// The packing of float32 panels, GEMV on an unpacked matrix, and GEMM in the wider types.
#pragma once

#include "kernels/cpu/simd/interface/tiles.h"

namespace infini::cpu {

// output = A * panel, in float64 or in integers that wrap. Everything counts elements.
struct TypedStrip {
  const void* const* rows;
  int64_t row_count;
  const Segment* segments;
  int64_t segment_count;
  const void* panel;  // Depth by the whole width of a panel, and aligned to a vector.
  int64_t columns;
  void* output;
  int64_t output_pitch;
};

struct TypedGemmKernels {
  int64_t panel_bytes;  // Of one row.
  void (*of_float64)(const TypedStrip&);
  void (*of_32_bits)(const TypedStrip&);
  void (*of_64_bits)(const TypedStrip&);
};

// Rows of B, to become those from `first_row` on of panels that are `packed_depth` deep.
struct PackBlock {
  const void* source;
  int64_t depth_step;
  int64_t column_step;
  int64_t depth;
  int64_t columns;
  float* packed;
  int64_t packed_depth;
  int64_t first_row;
};

struct PackKernels {
  ByType<void (*)(const PackBlock&)> pack;
};

// sums = A * B, for a few rows of A.
struct GemvBlock {
  const float* const* a;
  int64_t rows;
  const void* b;
  int64_t b_pitch;  // Along the axis that is not contiguous.
  int64_t depth;
  int64_t columns;
  float* sums;
  int64_t sums_pitch;  // Whole vectors.
};

struct GemvKernels {
  // Named for what is contiguous in B.
  ByType<void (*)(const GemvBlock&)> by_rows;
  ByType<void (*)(const GemvBlock&)> by_columns;
  void (*finish_row)(const float* sums, const Epilogue&, float* output, int64_t count);
};

}  // namespace infini::cpu
