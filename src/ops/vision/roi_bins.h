// Where the bins of roi_pool lie in their images.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "infini/ops/schemas/vision.h"
#include "ops/rules.h"

namespace infini::ops {

// "cells" takes the largest of whole pixels. The others interpolate.
enum class RoiMode { kAverage, kMax, kCells };

inline RoiMode RoiModeOf(const Attributes& attributes) {
  return static_cast<RoiMode>(ChoiceOf(attributes, "mode", {"avg", "max", "cells"}));
}

// Bounds the work for one bin, whatever a region claims.
inline constexpr double kMaxSamplesPerAxis = 1 << 14;

// One bin of a region, along one axis of the image.
struct BinAxis {
  double begin;
  double length;
  int64_t size;
  int64_t stride;

  struct Neighbours {
    std::array<int64_t, 2> offsets;
    std::array<double, 2> weights;
  };

  // More than a pixel outside the image, the weights are 0.
  Neighbours Around(int64_t sample, int64_t samples) const {
    const double x =
        begin + (static_cast<double>(sample) + 0.5) * length / static_cast<double>(samples);
    if (!(x >= -1 && x <= static_cast<double>(size))) return {};
    const double inside = std::clamp(x, 0.0, static_cast<double>(size - 1));
    const auto low = static_cast<int64_t>(inside);
    const double share = inside - static_cast<double>(low);
    return {{low * stride, std::min(low + 1, size - 1) * stride}, {1 - share, share}};
  }

  int64_t Cell(double x) const {
    return static_cast<int64_t>(std::clamp(x, 0.0, static_cast<double>(size)));
  }

  int64_t EndCell() const {
    constexpr double kRoundingError = 1e-9;
    return Cell(std::ceil(begin + length - kRoundingError));
  }
};

class RoiBins {
 public:
  struct Bin {
    int64_t image;
    BinAxis rows;
    BinAxis columns;
  };

  explicit RoiBins(const Problem& problem)
      : input_(problem.input(0).layout),
        regions_(problem.input(schema::RoiPool::kRegions).layout),
        image_step_(problem.input(schema::RoiPool::kImages).strides()[0]),
        output_(problem.output().layout),
        mode_(RoiModeOf(problem.attributes)),
        scale_(problem.attributes.GetFloat("scale")),
        samples_(problem.attributes.GetInt("samples")),
        is_half_pixel_(problem.attributes.GetBool("half_pixel")) {}

  RoiMode mode() const { return mode_; }

  // Throws Error for a region that is not finite, or of no image.
  template <typename Real>
  Bin At(const Arguments& arguments, int64_t index, int64_t row, int64_t column) const {
    const int64_t image = arguments.input<int64_t>(schema::RoiPool::kImages)[index * image_step_];
    if (image < 0 || image >= input_.shape[0]) {
      Fail("region {} is of image {}, but the batch has {}", index, image, input_.shape[0]);
    }
    const Real* region =
        arguments.input<Real>(schema::RoiPool::kRegions) + index * regions_.strides[0];
    return {image, BinOf(region, 2, row), BinOf(region, 3, column)};
  }

  int64_t SampleCount(const BinAxis& bin) const {
    const double count = samples_ > 0 ? static_cast<double>(samples_) : std::ceil(bin.length);
    if (count > kMaxSamplesPerAxis) {
      Fail("a bin needs {} samples along an axis; the limit is {}", count, kMaxSamplesPerAxis);
    }
    return static_cast<int64_t>(std::max(count, 0.0));
  }

 private:
  // `axis` is 2 for rows and 3 for columns. A region is x1, y1, x2, y2.
  template <typename Real>
  BinAxis BinOf(const Real* region, size_t axis, int64_t bin) const {
    const int64_t first = axis == 2 ? 1 : 0;
    double begin = region[first * regions_.strides[1]] * scale_;
    double end = region[(first + 2) * regions_.strides[1]] * scale_;
    if (!std::isfinite(end - begin)) Fail("a region must be finite, but has {} to {}", begin, end);
    if (mode_ == RoiMode::kCells) {
      begin = std::round(begin);
      end = std::round(end) + 1;
    }
    const double extent = is_half_pixel_ ? end - begin : std::max(end - begin, 1.0);
    const double length = extent / static_cast<double>(output_.shape[axis]);
    // Multiplying first keeps a whole number whole.
    const double start =
        extent * static_cast<double>(bin) / static_cast<double>(output_.shape[axis]);
    return {begin - (is_half_pixel_ ? 0.5 : 0) + start, length, input_.shape[axis],
            input_.strides[axis]};
  }

  Layout input_;
  Layout regions_;
  int64_t image_step_;
  Layout output_;
  RoiMode mode_;
  double scale_;
  int64_t samples_;
  bool is_half_pixel_;
};

}  // namespace infini::ops
