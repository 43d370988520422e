#include "kernels/cpu/convolution/winograd_guard.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace infini::cpu {
namespace {

// The activations of pretrained networks stay within 8.
constexpr float kMaxRatio = 32;
// Learnt filters weigh one channel about so differently. Within that, its two gains are the same.
constexpr float kGainSpread = 64;
// The transforms enlarge values, which must not overflow where the direct sums would not. Together
// these keep an input below 2^110, even one whose weights are 0.
constexpr float kMaxMagnitude = 0x1p60F;
constexpr float kMinGain = 0x1p-50F;
constexpr float kMaxWeight = 0x1p24F;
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

bool WindowsReach(const WinogradKernels& kernels, const InputTile& tile, const float* gains,
                  float needed) {
  std::array<std::array<bool, kMaxSpan>, kMaxSpan> is_reached{};  // By output.
  for (int64_t row = 0; row < tile.rows + 2; ++row) {
    for (int64_t column = 0; column < tile.columns + 2; ++column) {
      const float* pixel = tile.pixels[row * tile.span + column];
      if (kernels.pixel_magnitude(pixel, tile.channels, gains) < needed) continue;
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

float LargestTap(const float* taps, int64_t row_step, int64_t column_step) {
  float largest = 0;
  for (int64_t row = 0; row < 3; ++row) {
    for (int64_t column = 0; column < 3; ++column) {
      largest = std::max(largest, std::abs(taps[row * row_step + column * column_step]));
    }
  }
  return largest;
}

}  // namespace

void FindChannelGains(const float* weight, const ops::Layout& layout, float* most, float* least,
                      float* scratch) {
  const int64_t channels = layout.shape[1];
  const auto& steps = layout.strides;
  std::fill_n(most, channels, kMinGain);
  std::fill_n(least, channels, 1);
  for (int64_t filter = 0; filter < layout.shape[0]; ++filter) {
    float largest = 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* taps = weight + filter * steps[0] + channel * steps[1];
      scratch[channel] = LargestTap(taps, steps[2], steps[3]);
      largest = std::max(largest, scratch[channel]);
    }
    if (largest >= kMaxWeight) {
      std::fill_n(most, channels, INFINITY);  // No tile is then even enough.
      return;
    }
    if (largest == 0) continue;  // Its outputs are exact by either method.
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float gain = scratch[channel] / largest;
      most[channel] = std::max(most[channel], gain);
      least[channel] = std::min(least[channel], gain);
    }
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float gain = std::min(most[channel], least[channel] * kGainSpread);
    least[channel] = gain >= kMinGain ? gain : 0;  // Subnormal products would be slow.
  }
}

bool IsEvenEnough(const WinogradKernels& kernels, const InputTile& tile, ChannelGains gains,
                  const TileMagnitudes& magnitudes) {
  if (!(magnitudes.largest <= kMaxMagnitude)) return false;
  const float needed = magnitudes.largest / kMaxRatio;
  return MiddlePixelsReach(tile, magnitudes, needed) ||
         WindowsReach(kernels, tile, gains.least, needed);
}

}  // namespace infini::cpu
