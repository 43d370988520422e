// Convolution and pooling. Tensors are [batch, channels, spatial axes...].
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "infini/arithmetic.h"
#include "infini/ops/schemas/schema.h"

namespace infini::schema {

struct Conv {
  static constexpr const char* kName = "conv";
  enum Input : std::size_t { kInput, kWeight, kBias, kResidual };
  static Parameters Inputs() {
    return {{"input"}, {"weight"}, Optional("bias"), Optional("residual")};
  }
};

struct ConvTranspose {
  static constexpr const char* kName = "conv_transpose";
  enum Input : std::size_t { kInput, kWeight, kBias, kSizes, kPads };
  static Parameters Inputs() {
    return {{"input"}, {"weight"}, Optional("bias"), ShapeOperand("sizes"), ShapeOperand("pads")};
  }
};

}  // namespace infini::schema

namespace infini::ops {

// A sliding window along one spatial axis.
struct WindowAxis {
  std::int64_t input;
  std::int64_t output;
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t dilation;
  std::int64_t pad_begin;
  std::int64_t pad_end;

  struct Taps {
    std::int64_t begin;
    std::int64_t end;
  };

  // The input position of tap 0, which is negative in the padding.
  std::int64_t Origin(std::int64_t position) const { return position * stride - pad_begin; }

  // The taps at an output position that fall in [low, high) of the input.
  Taps TapsWithin(std::int64_t position, std::int64_t low, std::int64_t high) const {
    const auto taps_below = [&](std::int64_t bound) {
      const std::int64_t distance = std::max<std::int64_t>(bound - Origin(position), 0);
      return std::min(kernel, dilation == 1 ? distance : CeilDivide(distance, dilation));
    };
    return {taps_below(low), taps_below(high)};
  }

  Taps TapsInside(std::int64_t position) const { return TapsWithin(position, 0, input); }
};

// The window of a convolution or a pool, with defaults and automatic padding resolved.
class INFINI_API Window {
 public:
  // From the problem's input 0 and output, and the kernel's spatial sizes.
  Window(const Problem& problem, const Sizes& kernel);

  const std::vector<WindowAxis>& axes() const { return axes_; }
  std::int64_t tap_count() const { return tap_count_; }
  // Output pixels in one image.
  std::int64_t pixel_count() const { return pixel_count_; }

  // Calls visit(tap, offset) for each tap of an output pixel that lies inside the input. Taps and
  // pixels are numbered row-major; the offset follows the input's spatial strides.
  template <typename Visit>
  void ForEachTap(std::int64_t pixel, const Visit& visit) const {
    VisitAxis(0, PositionOf(pixel), 0, 0, visit);
  }

  // How many taps of an output pixel lie inside the input or its padding.
  std::int64_t PaddedTapCount(std::int64_t pixel) const;

 private:
  Sizes PositionOf(std::int64_t pixel) const;

  template <typename Visit>
  void VisitAxis(std::size_t index, const Sizes& position, std::int64_t tap, std::int64_t offset,
                 const Visit& visit) const {
    const WindowAxis& axis = axes_[index];
    const WindowAxis::Taps taps = axis.TapsInside(position[index]);
    const std::int64_t origin = axis.Origin(position[index]);
    const std::int64_t stride = input_strides_[index];
    const bool is_last = index + 1 == axes_.size();
    for (std::int64_t k = taps.begin; k < taps.end; ++k) {
      const std::int64_t at = offset + (origin + k * axis.dilation) * stride;
      if (is_last) {
        visit(tap * axis.kernel + k, at);
      } else {
        VisitAxis(index + 1, position, tap * axis.kernel + k, at, visit);
      }
    }
  }

  std::vector<WindowAxis> axes_;
  Sizes input_strides_;
  std::int64_t tap_count_ = 1;
  std::int64_t pixel_count_ = 1;
};

inline Layout SpatialAxes(const Layout& layout) { return layout.Axes(2, layout.rank()); }

}  // namespace infini::ops
