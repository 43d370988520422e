// Which positions of a resized axis make each new one, and with what weights.
#pragma once

#include "infini/export.h"
#include "infini/ops/geometry/interpolation.h"

namespace infini::ops {

// The attributes of resize_axis.
struct INFINI_API ResizeSettings {
  enum class Filter { kNearest, kLinear, kCubic };
  enum class Mapping { kHalfPixel, kSymmetric, kPyTorch, kCorners, kAsymmetric, kShifted, kCrop };
  enum class Rounding { kHalfDown, kHalfUp, kDown, kUp };

  explicit ResizeSettings(const Attributes& attributes);

  INFINI_HOST_DEVICE double radius() const { return filter == Filter::kCubic ? 2 : 1; }

  Filter filter;
  Mapping mapping;
  Rounding rounding;
  double cubic_coefficient;
  bool antialias;
  bool exclude_outside;
};

struct ResizeTap {
  std::int64_t offset;
  double weight;
};

class ResizedAxis {
 public:
  // The operands that are data. Each is null if the problem lacks it.
  struct Given {
    const double* scale;
    const double* region;
    std::int64_t region_step;
  };

  // A tap's offset is its position times `stride`.
  ResizedAxis(const ResizeSettings& settings, std::int64_t old_size, std::int64_t new_size,
              std::int64_t stride)
      : settings_(settings),
        old_size_(static_cast<double>(old_size)),
        new_size_(static_cast<double>(new_size)),
        stride_(stride),
        // The new size is the scaled one, rounded, so this is below any scale that gives it.
        lowest_scale_(std::fmin(new_size_ / old_size_ / 2, 1.0)) {}

  INFINI_HOST_DEVICE std::int64_t positions() const { return static_cast<std::int64_t>(new_size_); }

  // Of one position.
  INFINI_HOST_DEVICE std::int64_t most_taps() const {
    if (settings_.filter == Filter::kNearest) return 1;
    const double reach = settings_.radius() / (settings_.antialias ? lowest_scale_ : 1);
    return 2 * static_cast<std::int64_t>(std::ceil(reach));
  }

  INFINI_HOST_DEVICE bool Accepts(const Given& given) const {
    return given.scale == nullptr || (*given.scale >= lowest_scale_ && *given.scale < HUGE_VAL);
  }
  [[noreturn]] INFINI_API void RefuseScale(double scale) const;

  // For operands that it accepts. Gives the number of taps, which is 0 outside the input.
  INFINI_HOST_DEVICE std::int64_t ListTaps(const Given& given, std::int64_t position,
                                           ResizeTap* taps) const {
    const Fraction scale =
        given.scale != nullptr ? Fraction{*given.scale, 1} : Fraction{new_size_, old_size_};
    const double x = SourceOf(static_cast<double>(position), scale, given);
    if (settings_.mapping == Mapping::kCrop && !(x >= 0 && x <= old_size_ - 1)) return 0;
    if (settings_.filter != Filter::kNearest) return Weigh(x, scale.scaled / scale.unscaled, taps);
    *taps = {OffsetOf(Nearest(given.scale != nullptr ? Snapped(x) : x)), 1};
    return 1;
  }

 private:
  using Filter = ResizeSettings::Filter;
  using Mapping = ResizeSettings::Mapping;
  using Rounding = ResizeSettings::Rounding;

  // So that a ratio of sizes is exact.
  struct Fraction {
    double scaled;
    double unscaled;
  };

  // A scale such as 1/3 comes rounded to float32, and must not move a position across a tie.
  INFINI_HOST_DEVICE static double Snapped(double x) {
    const double tie = std::round(2 * x) / 2;
    return std::fabs(x - tie) <= (std::fabs(x) + 1) * 0x1p-24 ? tie : x;
  }

  // Exact at both ends of the region.
  INFINI_HOST_DEVICE static double WithinRegion(const Given& given, double share) {
    if (given.region == nullptr) return share;
    const double begin = given.region[0];
    const double end = given.region[given.region_step];
    return share == 1 ? end : begin + share * (end - begin);
  }

  INFINI_HOST_DEVICE double SourceOf(double x, Fraction scale, const Given& given) const {
    const double last = old_size_ - 1;
    const double centred = (x + 0.5) * scale.unscaled / scale.scaled - 0.5;
    switch (settings_.mapping) {
      case Mapping::kHalfPixel: break;
      case Mapping::kSymmetric:
        return centred + (old_size_ - new_size_ * scale.unscaled / scale.scaled) / 2;
      case Mapping::kPyTorch: return new_size_ > 1 ? centred : 0;
      case Mapping::kCorners: return new_size_ > 1 ? x * last / (new_size_ - 1) : 0;
      case Mapping::kAsymmetric: return x * scale.unscaled / scale.scaled;
      case Mapping::kShifted: return centred + 0.5;
      case Mapping::kCrop:
        return WithinRegion(given, new_size_ > 1 ? x / (new_size_ - 1) : 0.5) * last;
    }
    return centred;
  }

  INFINI_HOST_DEVICE double Nearest(double x) const {
    switch (settings_.rounding) {
      case Rounding::kHalfDown: return std::ceil(x - 0.5);
      case Rounding::kHalfUp: return std::floor(x + 0.5);
      case Rounding::kDown: return std::floor(x);
      default: return std::ceil(x);
    }
  }

  INFINI_HOST_DEVICE std::int64_t OffsetOf(double index) const {
    return static_cast<std::int64_t>(Clamped(index, 0, old_size_ - 1)) * stride_;
  }

  // Leaves out taps of weight 0, which would turn an infinite neighbour into NaN.
  INFINI_HOST_DEVICE std::int64_t Weigh(double x, double scale, ResizeTap* taps) const {
    const double squeeze = settings_.antialias ? std::fmin(scale, 1.0) : 1;
    const auto reach = static_cast<std::int64_t>(std::ceil(settings_.radius() / squeeze));
    std::int64_t count = 0;
    double sum = 0;
    for (std::int64_t k = 1 - reach; k <= reach; ++k) {
      const double index = std::floor(x) + static_cast<double>(k);
      const double distance = (index - x) * squeeze;
      const double weight = settings_.filter == Filter::kCubic
                                ? CubicWeight(distance, settings_.cubic_coefficient)
                                : LinearWeight(distance);
      if (weight == 0 || (settings_.exclude_outside && (index < 0 || index >= old_size_))) continue;
      taps[count++] = {OffsetOf(index), weight};
      sum += weight;
    }
    for (std::int64_t k = 0; k < count; ++k) {
      taps[k].weight /= sum;
    }
    return count;
  }

  ResizeSettings settings_;
  double old_size_;
  double new_size_;
  std::int64_t stride_;
  double lowest_scale_;
};

}  // namespace infini::ops
