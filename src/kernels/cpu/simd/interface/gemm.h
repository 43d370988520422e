// The float32 GEMM tile, its packing, and GEMV on an unpacked matrix.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// A stretch of the GEMM's inner dimension that is contiguous in every row of A.
struct Segment {
  int64_t offset;  // From the row's pointer, in floats.
  int64_t depth;
};

// output = clamp(alpha * product + bias + beta * residual). Null pointers leave their term out.
struct Epilogue {
  float alpha;
  float beta;
  const float* bias;
  const float* residual;  // May be the output.
  const Bounds* bounds;
};

// A column of equal tiles of A * panel. Pitches count floats.
struct GemmStrip {
  const float* const* rows;
  int64_t row_count;  // A multiple of the tile's.
  const Segment* segments;
  int64_t segment_count;
  const float* panel;  // Depth by columns, the columns padded to whole vectors.
  int64_t columns;
  float* output;
  int64_t output_pitch;
  bool accumulate;  // Adds what the output holds, before the clamp.
  Epilogue epilogue;
  int64_t residual_pitch;
  // Memory to pull into the cache on the way, at most `prefetch_step` bytes per step of depth.
  const char* prefetch;
  int64_t prefetch_step;
};

inline constexpr int kMaxTileVectors = 4;
inline constexpr int kMaxTileRows = 8;

struct GemmKernels {
  int64_t lanes;
  int64_t panel_width;  // In floats; only a matrix's last panel may be narrower.
  // Both are indexed by the tile's width in vectors less one; `strips` then by its rows less one.
  int64_t tile_rows[kMaxTileVectors];
  void (*strips[kMaxTileVectors][kMaxTileRows])(const GemmStrip&);
};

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
