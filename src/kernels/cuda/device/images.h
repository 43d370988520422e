// Kernels that sample an image at computed positions, or sum windows into one.
#pragma once

#include "infini/ops/finding.h"
#include "infini/ops/geometry/grid.h"
#include "infini/ops/geometry/regions.h"
#include "infini/ops/geometry/resize.h"
#include "kernels/cuda/device/walk.h"

namespace infini::cuda {

inline constexpr int kImageAxes = 3;

// Only the nearest filter takes other types than float32. A bad scale is reported as its bits.
struct ResizeCall {
  ops::ResizedAxis axis;
  ops::ResizedAxis::Given given;
  // Over the output, the input without that axis, and the position along it, which a pack shares.
  Walk walk;
  bool is_nearest;
  double outside;
  Target output;
  Source input;
  void* workspace;  // For a table as ops::AxisSampler's.
  ops::Finding* error_flag;
};

void LaunchResize(const ResizeCall& call, void* stream);

struct GridSampleCall {
  ops::GridSettings settings;
  Walk pixels;  // Over the output, the grid and the start of the image.
  int rank;
  int64_t sizes[kImageAxes];  // The last axis comes first, as in the grid.
  int64_t strides[kImageAxes];
  int64_t coordinate_step;
  int64_t channels;
  int64_t input_channel_step;
  int64_t output_channel_step;
  float* output;
  const float* input;
  const float* grid;
};

void LaunchGridSample(const GridSampleCall& call, void* stream);

// A fault is reported as the region and the fault's number.
struct RoiPoolCall {
  ops::RoiBins bins;
  Walk walk;  // Over the output, the input's channel, the region and the bin's row-major number.
  Divisor width;
  float* output;
  const float* input;
  const float* regions;
  const int64_t* images;
  ops::Finding* error_flag;
};

void LaunchRoiPool(const RoiPoolCall& call, void* stream);

// The output is dense. The outermost axes have size 1 in an image of fewer.
struct OverlapAddCall {
  struct Axis {
    Divisor size;
    Divisor stride;
    Divisor dilation;
    int64_t pad;
    int64_t windows;
    int64_t taps;
    int64_t window_step;  // In the input, as is the next.
    int64_t tap_step;
  };

  Axis axes[kImageAxes];
  Divisor channels;
  int64_t count;
  int64_t image_step;
  int64_t channel_step;
  float* output;
  const float* input;
};

void LaunchOverlapAdd(const OverlapAddCall& call, void* stream);

}  // namespace infini::cuda
