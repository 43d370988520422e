// Results that each combine a few places of the input: pooling, interpolation, and convolution
// with pixels in the lanes.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

struct Tap {
  int64_t index;
  double weight;
};

// The taps of one position.
struct TapRange {
  int64_t first;
  int64_t count;
  double divisor = 1;  // For a weighted sum.
};

// Each position of the output is a row of contiguous elements, made from the rows of the input
// that its taps name. The output is not the input.
struct TapBlock {
  const void* input;
  int64_t input_pitch;
  const Tap* taps;
  const TapRange* ranges;
  int64_t positions;
  void* output;
  int64_t output_pitch;
  int64_t columns;
  bool accumulates = false;  // What the output holds counts as a further tap.
};

using TapKernel = void (*)(const TapBlock&);

// Pixels, from 0 up to `pixels`, of several planes of output. Each is the sum over the depth of a
// weight times the input at an offset from the pixel. The kernel goes on to the end of its last
// tile, so both sides need `kPlanarSlack` floats to spare.
struct PlanarBlock {
  const float* input;
  const int64_t* offsets;
  int64_t depth;
  const float* weights;  // [plane][depth]
  const float* bias;     // May be null.
  Bounds bounds;
  int64_t planes;
  int64_t pixels;
  float* output;
  int64_t output_pitch;
};

inline constexpr int64_t kPlanarSlack = 128;

struct TapKernels {
  // By type, and null where there is none. NaN is the largest.
  TapKernel weighted_sum[kElementTypeCount];
  TapKernel largest[kElementTypeCount];
  BySize<TapKernel> first;
  void (*planar)(const PlanarBlock&);
};

}  // namespace infini::cpu
