// Depthwise convolution.
#pragma once

#include "kernels/cpu/simd/interface/tiles.h"

namespace infini::cpu {

// A sliding window along one axis.
struct SlidingAxis {
  int64_t input;
  int64_t output;
  int64_t window;
  int64_t stride;
  int64_t dilation;
  int64_t pad_begin;
};

// Some output rows and channels of one image in a channels-last depthwise convolution. Pointers
// are those of the image's first pixel, at the first of the channels.
struct DepthwiseBlock {
  SlidingAxis down;
  SlidingAxis across;
  int64_t first_row;
  int64_t end_row;
  int64_t channels;
  const void* input;
  int64_t input_pitch;
  const float* weights;  // [vector of channels][row][column][lane]
  int64_t taps;          // Of a whole filter, which may have several such planes.
  const float* bias;
  const float* residual;
  int64_t residual_pitch;
  const Bounds* bounds;
  void* output;
  int64_t output_pitch;
  int64_t output_row_pitch;
};

// The same on bytes. The sums are made in float32, which is exact for up to so many taps.
inline constexpr int64_t kMaxByteTaps = (1 << 24) / (255 * 255);

// The block's input and output are then of these types, and its weights are whole numbers.
struct DepthwiseBytes {
  float input_zero;
  bool is_input_signed;
  FilterTerms terms;  // Its bias is the block's.
};

}  // namespace infini::cpu
