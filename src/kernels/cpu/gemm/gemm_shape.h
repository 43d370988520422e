// What the GEMM drivers are asked to compute.
#pragma once

#include <optional>
#include <vector>

#include "kernels/cpu/gemm/packed_matrix.h"

namespace infini::cpu {

// Each panel of integers starts with a row of its columns' sums, and for a tile that saturates,
// with another of its Corrections' starts.
inline int64_t HeaderRows(const GemmTile& tile) { return tile.saturating_words > 0 ? 2 : 1; }

// What a product of integers has beside its operands.
struct IntegerData {
  FilterTerms terms;
  int32_t a_zero;
  const int32_t* b_zeros;  // If the shape has them: one for each column.
};

// A batch of products A * B. The rows of A are pointers, and each row's inner dimension is the same
// list of segments, which is how a convolution reads its windows without an im2col buffer.
struct GemmShape {
  ops::Layout rows;  // Where each row of A starts; its element count is M.
  std::vector<Segment> segments;
  int64_t columns;
  int64_t output_pitch;
  int64_t residual_pitch;

  // Where each product of the batch starts: layouts of one shape.
  struct Batch {
    ops::Layout a, b, output, residual;
    int64_t bias_step = 0;
    // The products lie side by side in each row, as the groups of a convolution do.
    bool shares_rows = false;
  } batch;

  // output = activation(alpha * A * B + bias + beta * residual)
  float alpha = 1;
  float beta = 1;

  // If B is not packed, it has this type and these strides, and A has one segment.
  bool b_is_packed = true;
  FloatType b_type = kFloat32;
  int64_t b_depth_step = 0;
  int64_t b_column_step = 0;
  // The form of a packed B that is not float32, without its pointers. A then has one segment.
  std::optional<Panels> encoded_b = {};
  // If set, the output's rows come in runs of equal length, which start at these places. There is
  // no residual then.
  std::optional<ops::Layout> output_runs = {};

  // If set, float32 factors are rounded to this tile's. A packed float32 B holds RoundedPanels.
  const GemmTile* rounding = nullptr;
  // If set, A and B hold this tile's integers already, and are counted in words.
  const GemmTile* integer_tile = nullptr;
  bool has_b_zeros = false;
};

struct GemmData {
  const float* a;
  const void* b;
  const float* bias;      // May be null.
  const float* residual;  // May be null, or the output.
  void* output;
  float* workspace;
  const void* scales = nullptr;  // For a quantised B.
  const void* zeros = nullptr;
  int64_t first_channel = 0;  // That of column 0, for the activation.
  const IntegerData* integers = nullptr;

  // Moved on to one product of the batch.
  GemmData ForProduct(const GemmShape& shape, int64_t product) const;
  Panels PanelsOf(Panels form) const;
};

}  // namespace infini::cpu
