// The boundary between portable drivers and vector code. Each file in this folder is compiled once
// per instruction set. Only plain data and function pointers cross here: an inline function used on
// both sides could be merged by the linker, and put wide instructions on a CPU that lacks them.
#pragma once

#include <cstdint>

namespace infini::cpu {

// Bounds for a result, which is how relu and its kin stay in registers. NaN passes through.
struct Bounds {
  float low;
  float high;
};

// A stretch of the GEMM's inner dimension that is contiguous in every row of A.
struct Segment {
  int64_t offset;  // From the row's pointer, in floats.
  int64_t depth;
};

// A column of equal tiles: output = clamp(A * panel + (accumulate ? output : 0) + bias + residual).
// Pitches count floats, and null pointers leave their term out.
struct GemmStrip {
  const float* const* rows;
  int64_t row_count;  // A multiple of the tile's.
  const Segment* segments;
  int64_t segment_count;
  const float* panel;  // Depth by columns, the columns padded to whole vectors.
  int64_t columns;
  float* output;
  int64_t output_pitch;
  bool accumulate;
  const float* bias;
  const float* residual;
  int64_t residual_pitch;
  const Bounds* bounds;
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
  void (*pack_panel)(const float* source, int64_t depth_step, int64_t column_step, int64_t depth,
                     int64_t columns, float* panel);
};

// One output row of a channels-last depthwise convolution.
struct DepthwiseRow {
  // Both start at the first row of the window that lies inside the image.
  const float* input;
  const float* weights;  // [row][column][weight_pitch]
  int64_t window_rows;
  int64_t input_row_step;
  int64_t input_pitch;
  int64_t input_width;
  int64_t weight_pitch;  // The channels, padded to whole vectors.
  int64_t channels;
  int64_t window_width;
  int64_t stride;
  int64_t dilation;
  int64_t pad_begin;
  const float* bias;
  const float* residual;
  int64_t residual_pitch;
  const Bounds* bounds;
  float* output;
  int64_t output_pitch;
  int64_t output_width;
};

// Rows of contiguous floats. The output may be the input.
struct UnaryBlock {
  const float* input;
  int64_t input_pitch;
  float* output;
  int64_t output_pitch;
  int64_t rows;
  int64_t columns;
  const float* parameters;  // The operator's attributes, in order.
};

using UnaryKernel = void (*)(const UnaryBlock&);

// `step` is 1, or 0 to repeat one value.
struct Stream {
  const float* data;
  int64_t step;
};

using BinaryKernel = void (*)(Stream a, Stream b, float* output, int64_t count);

template <typename Kernel>
struct Named {
  const char* op;  // Null ends a list.
  Kernel kernel;
};

struct ElementwiseKernels {
  const Named<UnaryKernel>* unary;
  const Named<BinaryKernel>* binary;
  void (*multiply_add)(Stream x, Stream scale, Stream shift, const Bounds* bounds, float* output,
                       int64_t count);
};

struct RowKernels {
  // The output may be the input.
  void (*softmax)(const float* input, float* output, int64_t count);
  void (*layer_norm)(const float* input, const float* weight, const float* bias, float epsilon,
                     float* output, int64_t count);
  float (*sum)(const float* input, int64_t count);
  void (*sum_columns)(const float* input, int64_t pitch, int64_t rows, int64_t columns,
                      float* sums);
  // Combine the channels of several pixels into those of one.
  void (*max_pixels)(const float* const* pixels, int64_t count, int64_t channels, float* output);
  void (*mean_pixels)(const float* const* pixels, int64_t count, int64_t channels, float divisor,
                      float* output);
};

struct Microkernels {
  const char* name;
  const GemmKernels* gemm;
  const ElementwiseKernels* elementwise;
  const RowKernels* rows;
  void (*depthwise_row)(const DepthwiseRow&);
};

// The table for this CPU, chosen once.
const Microkernels& Simd();

}  // namespace infini::cpu
