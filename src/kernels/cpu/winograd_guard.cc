#include "kernels/cpu/winograd_guard.h"

#include <algorithm>
#include <array>

namespace infini::cpu {
namespace {

// The activations of pretrained networks stay below 8.
constexpr float kMaxRatio = 32;
// The transforms enlarge values, which must not overflow where the direct sums would not.
constexpr float kMaxMagnitude = 0x1p80F;
constexpr int64_t kMaxSpan = 6;

// Every window holds one of the middle pixels, so those settle nearly all tiles.
bool MiddlePixelsReach(const InputTile& tile, const TileMagnitudes& magnitudes, float needed) {
  const int rows = tile.rows > 3 ? 2 : 1;
  const int columns = tile.columns > 3 ? 2 : 1;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      if (magnitudes.middle[row][column] < needed) return false;
    }
  }
  return true;
}

bool WindowsReach(const InputTile& tile, float needed) {
  std::array<std::array<bool, kMaxSpan>, kMaxSpan> is_reached{};  // By output.
  const RowKernels& kernels = *Simd().rows;
  for (int64_t row = 0; row < tile.rows + 2; ++row) {
    for (int64_t column = 0; column < tile.columns + 2; ++column) {
      const float* pixel = tile.pixels[row * tile.span + column];
      if (kernels.largest(pixel, tile.channels) < needed &&
          kernels.smallest(pixel, tile.channels) > -needed) {
        continue;
      }
      const int64_t left = std::max<int64_t>(column - 2, 0);
      for (int64_t top = std::max<int64_t>(row - 2, 0); top <= row; ++top) {
        std::fill(is_reached[top].begin() + left, is_reached[top].begin() + column + 1, true);
      }
    }
  }
  return std::all_of(is_reached.begin(), is_reached.begin() + tile.rows, [&](const auto& row) {
    return std::count(row.begin(), row.begin() + tile.columns, false) == 0;
  });
}

}  // namespace

bool IsEvenEnough(const InputTile& tile, const TileMagnitudes& magnitudes) {
  if (!(magnitudes.largest <= kMaxMagnitude)) return false;
  const float needed = magnitudes.largest / kMaxRatio;
  return MiddlePixelsReach(tile, magnitudes, needed) || WindowsReach(tile, needed);
}

}  // namespace infini::cpu
