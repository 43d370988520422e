// Decides which tiles Winograd's method may compute. Its rounding error at every output of a tile
// follows the tile's largest term, even one outside that output's window. A term is an input times
// its weight, so inputs are compared by the gains of their channels.
#pragma once

#include <cstdint>

#include "infini/ops/layout.h"
#include "kernels/cpu/simd/microkernels.h"

namespace infini::cpu {

struct InputTile {
  const float* const* pixels;  // A square, by rows.
  int64_t span;
  int64_t channels;
  int64_t rows;  // Of the outputs that lie in the image.
  int64_t columns;
};

// Writes the ChannelGains of one group's filters, each of which counts relative to its largest
// weight. All three lists have a float per channel. A weight that the transforms could make
// overflow gives gains that no tile passes.
void FindChannelGains(const float* weight, const ops::Layout& layout, float* most, float* least,
                      float* scratch);

// Whether the tile is finite, and for every filter, each window holds a term that is near the
// tile's largest. A NaN, a fill value and the edge of a region of zeros all fail.
bool IsEvenEnough(const WinogradKernels& kernels, const InputTile& tile, ChannelGains gains,
                  const TileMagnitudes& magnitudes);

}  // namespace infini::cpu
