// Decides which tiles Winograd's method may compute. Its rounding error at every output of a tile
// follows the tile's largest input, even one outside that output's window.
#pragma once

#include <cstdint>

#include "kernels/cpu/simd/microkernels.h"

namespace infini::cpu {

struct InputTile {
  const float* const* pixels;  // A square, by rows.
  int64_t span;
  int64_t channels;
  int64_t rows;  // Of the outputs that lie in the image.
  int64_t columns;
};

// Whether the tile is finite, and every window holds a value that is near its largest. A NaN, a
// fill value and the edge of a region of zeros all fail.
bool IsEvenEnough(const InputTile& tile, const TileMagnitudes& magnitudes);

}  // namespace infini::cpu
