// The geometry of a sliding window, shared by convolution and pooling. Tensors are
// [batch, channels, spatial axes...].
#pragma once

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "infini/ops/definition.h"

namespace infini::ops {

// Adds "strides", "dilations", "pads" (all beginnings, then all ends) and "auto_pad" ("",
// "same_upper" or "same_lower") to `attributes`. An empty list means the default on every axis.
Attributes WithWindow(Attributes attributes);

// Which windows count although they overhang the padding, by less than a stride.
enum class Overhang { kNone, kOnlyWindow, kLastWindow };

// The output's spatial sizes. Unless `overhang` is kNone, they may be 0.
Dims WindowOutputSizes(const Attributes& attributes, const Dims& input, const Dims& kernel,
                       Overhang overhang);

struct WindowAxis {
  int64_t input;
  int64_t output;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t pad_begin;
  int64_t pad_end;

  struct Taps {
    int64_t begin;
    int64_t end;
  };

  // The input position of tap 0, which is negative in the padding.
  int64_t Origin(int64_t position) const { return position * stride - pad_begin; }

  // The taps at an output position that fall in [low, high) of the input.
  Taps TapsWithin(int64_t position, int64_t low, int64_t high) const {
    const auto taps_below = [&](int64_t bound) {
      const int64_t distance = std::max<int64_t>(bound - Origin(position), 0);
      return std::min(kernel, dilation == 1 ? distance : CeilDivide(distance, dilation));
    };
    return {taps_below(low), taps_below(high)};
  }

  Taps TapsInside(int64_t position) const { return TapsWithin(position, 0, input); }
};

class INFINI_API Window {
 public:
  // From the problem's input 0 and output, and the kernel's spatial sizes.
  Window(const Problem& problem, const Sizes& kernel);

  const std::vector<WindowAxis>& axes() const { return axes_; }
  int64_t tap_count() const { return tap_count_; }
  // Output pixels in one image.
  int64_t pixel_count() const { return pixel_count_; }

  // Calls visit(tap, offset) for each tap of an output pixel that lies inside the input. Taps and
  // pixels are numbered row-major; the offset follows the input's spatial strides.
  template <typename Visit>
  void ForEachTap(int64_t pixel, const Visit& visit) const {
    VisitAxis(0, PositionOf(pixel), 0, 0, visit);
  }

  // How many taps of an output pixel lie inside the input or its padding.
  int64_t PaddedTapCount(int64_t pixel) const;

 private:
  Sizes PositionOf(int64_t pixel) const;

  template <typename Visit>
  void VisitAxis(size_t index, const Sizes& position, int64_t tap, int64_t offset,
                 const Visit& visit) const {
    const WindowAxis& axis = axes_[index];
    const WindowAxis::Taps taps = axis.TapsInside(position[index]);
    const int64_t origin = axis.Origin(position[index]);
    const int64_t stride = input_strides_[index];
    const bool is_last = index + 1 == axes_.size();
    for (int64_t k = taps.begin; k < taps.end; ++k) {
      const int64_t at = offset + (origin + k * axis.dilation) * stride;
      if (is_last) {
        visit(tap * axis.kernel + k, at);
      } else {
        VisitAxis(index + 1, position, tap * axis.kernel + k, at, visit);
      }
    }
  }

  std::vector<WindowAxis> axes_;
  Sizes input_strides_;
  int64_t tap_count_ = 1;
  int64_t pixel_count_ = 1;
};

inline Layout SpatialAxes(const Layout& layout) { return layout.Axes(2, layout.rank()); }

}  // namespace infini::ops
