// Convolution by Winograd's method.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// The transforms of Winograd's method, for output tiles of `size` squared and 3x3 windows. A tile
// reads (size + 2) squared pixels, which become as many points. Channels are contiguous.
struct WinogradOutput {
  const float* points;
  int64_t point_pitch;
  int64_t channels;
  int64_t rows;  // Those of the tile that lie in the image.
  int64_t columns;
  const float* bias;
  const float* residual;
  int64_t residual_row_pitch;
  int64_t residual_pitch;
  const Bounds* bounds;
  float* output;
  int64_t output_row_pitch;
  int64_t output_pitch;
};

// How much each input channel counts, in the filter that weighs it most and in the one that weighs
// it least.
struct ChannelGains {
  const float* most;
  const float* least;
};

// The largest absolute values of an input tile times their gains, over all channels. NaN wins.
struct TileMagnitudes {
  float largest;       // By the most gains.
  float middle[2][2];  // By the least, of the pixels in rows and columns 2 and 3.
};

inline constexpr int64_t kFetchedTaps = 3;
inline constexpr int64_t kSmallImageTiles = 4;

// The sums of one image's tiles at all points, for a vector of filters and some channels.
struct SmallImageProduct {
  const float* taps;  // [channel][tap][lane]. As much again is fetched from behind them.
  int64_t depth;
  const float* inputs;
  int64_t input_tile_pitch;
  int64_t input_point_pitch;
  float* sums;  // The points lie a panel's width apart.
  int64_t sums_tile_pitch;
  bool accumulate;
};

struct WinogradKernels {
  int64_t size;
  // From 9 blocks of `count` floats, one per tap, to one block per point. On the way it fetches
  // the kFetchedTaps blocks that follow them.
  void (*transform_weights)(const float* taps, int64_t count, int64_t point_pitch, float* points);
  // The points lie `channels` apart.
  TileMagnitudes (*transform_input)(const float* const* pixels, int64_t channels,
                                    ChannelGains gains, float* points);
  // The largest absolute value of one pixel, times the gains.
  float (*pixel_magnitude)(const float* pixel, int64_t channels, const float* gains);
  void (*transform_output)(const WinogradOutput&);
  void (*multiply_taps)(const SmallImageProduct&);  // Null where it does not pay.
};

}  // namespace infini::cpu
