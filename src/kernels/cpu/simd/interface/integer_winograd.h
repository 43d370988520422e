// Winograd's method on bytes, for output tiles of 2x2. With the filters' transform doubled along
// each axis, every step is on integers, so the sums are exact.
#pragma once

#include "kernels/cpu/simd/interface/tiles.h"

namespace infini::cpu {

inline constexpr int64_t kIntegerPoints = 16;

struct IntegerWinogradKernels {
  // From 4x4 pixels of 32 channels or more to as many points. Each byte stands for (byte ^ flip) -
  // zero.
  void (*transform_input)(const uint8_t* const* pixels, int64_t channels, uint8_t flip, int zero,
                          int16_t* points, int64_t point_pitch);
  // From the products at each point to the sums of 2x2 pixels, for a panel's width of filters.
  // Points and neighbouring pixels lie that width apart.
  void (*transform_output)(const int32_t* points, int32_t* sums, int64_t row_pitch);
  // Runs a strip's epilogue on sums that are there already, whose rows lie a panel's width apart.
  void (*finish)(GemmStrip strip, const int32_t* sums);
};

}  // namespace infini::cpu
