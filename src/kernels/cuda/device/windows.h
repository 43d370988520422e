// Pooling and direct convolution of the tuned types, on images whose channels are contiguous.
#pragma once

#include "kernels/cuda/device/elementwise.h"

namespace infini::cuda {

inline constexpr int kWindowAxes = 3;

// The outermost axes have size 1 in a window of fewer.
struct Windows {
  struct Axis {
    Divisor output;
    int64_t input;
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
    int64_t pad_begin;
    int64_t pad_end;
  };

  Axis axes[kWindowAxes];
  int64_t pixels;    // Of all output images.
  int64_t channels;  // Of the output.
  Divisor packs;     // Per pixel.
  int64_t input_pitch;
  int64_t output_pitch;
};

enum class Pooling { kMax, kSum, kAverage, kAverageWithPadding };

struct PoolCall {
  Windows windows;
  Pooling pooling;
  Target output;
  Source input;
};

void LaunchPool(const PoolCall& call, void* stream);

// It suits depthwise filters, and is slow for others. The bias and the residual may be null.
struct DirectConvCall {
  Windows windows;
  int64_t group_inputs;
  int64_t group_outputs;
  // Of the weight, whose input channels are contiguous.
  int64_t filter_step;
  int64_t tap_step;
  int64_t residual_pitch;
  Activation activation;
  Target output;
  Source input;
  Source weight;
  Source bias;
  Source residual;
};

void LaunchDirectConv(const DirectConvCall& call, void* stream);

}  // namespace infini::cuda
