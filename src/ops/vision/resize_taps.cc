#include "infini/ops/schemas/vision.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/arithmetic.h"
#include "ops/rules.h"
#include "ops/vision/interpolation.h"

namespace infini::ops {
namespace {

using Filter = ResizeSettings::Filter;
using Mapping = ResizeSettings::Mapping;
using Rounding = ResizeSettings::Rounding;

// A scale such as 1/3 comes rounded to float32, and must not move a position across a tie.
double Snapped(double x) {
  const double tie = std::round(2 * x) / 2;
  return std::abs(x - tie) <= (std::abs(x) + 1) * 0x1p-24 ? tie : x;
}

}  // namespace

ResizeSettings::ResizeSettings(const Attributes& attributes)
    : filter(static_cast<Filter>(ChoiceOf(attributes, "mode", {"nearest", "linear", "cubic"}))),
      mapping(static_cast<Mapping>(
          ChoiceOf(attributes, "coordinates",
                   {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}))),
      rounding(static_cast<Rounding>(ChoiceOf(
          attributes, "rounding", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))),
      cubic_coefficient(attributes.GetFloat("cubic_coefficient")),
      antialias(attributes.GetBool("antialias")),
      exclude_outside(attributes.GetBool("exclude_outside")) {}

// The scale is kept as a fraction, so that a ratio of sizes is exact.
struct AxisSampler::Geometry {
  double scaled;
  double unscaled;
  double region_begin = 0;
  double region_end = 1;
  bool has_scale = false;
};

AxisSampler::AxisSampler(const Problem& problem, size_t axis, int64_t stride)
    : settings_(problem.attributes),
      old_size_(static_cast<double>(problem.input(schema::ResizeAxis::kInput).shape()[axis])),
      new_size_(static_cast<double>(problem.output().shape()[axis])),
      stride_(stride),
      // The new size is the scaled one, rounded, so this is below any scale that gives it.
      lowest_scale_(std::min(new_size_ / old_size_ / 2, 1.0)) {}

size_t AxisSampler::table_bytes() const {
  return ByteSize(CheckedMultiply(positions(), 1 + 2 * pitch()), DataType::kInt64);
}

ResizeTaps AxisSampler::Fill(void* memory, const double* scale, const double* region,
                             int64_t region_step) const {
  auto* counts = static_cast<int64_t*>(memory);
  const ResizeTaps table{counts, reinterpret_cast<ResizeTap*>(counts + positions()), pitch()};
  const Geometry geometry = GeometryOf(scale, region, region_step);
  for (int64_t position = 0; position < positions(); ++position) {
    const double x = SourceOf(static_cast<double>(position), geometry);
    ResizeTap* taps = table.taps + position * table.pitch;
    if (settings_.mapping == Mapping::kCrop && !(x >= 0 && x <= old_size_ - 1)) {
      counts[position] = 0;
    } else if (settings_.filter == Filter::kNearest) {
      *taps = {OffsetOf(Nearest(geometry.has_scale ? Snapped(x) : x)), 1};
      counts[position] = 1;
    } else {
      counts[position] = Weigh(x, geometry.scaled / geometry.unscaled, taps);
    }
  }
  return table;
}

int64_t AxisSampler::pitch() const {
  if (settings_.filter == Filter::kNearest) return 1;
  const double reach = settings_.radius() / (settings_.antialias ? lowest_scale_ : 1);
  return 2 * static_cast<int64_t>(std::ceil(reach));
}

AxisSampler::Geometry AxisSampler::GeometryOf(const double* scale, const double* region,
                                              int64_t region_step) const {
  Geometry geometry{new_size_, old_size_};
  if (scale != nullptr) {
    if (!(*scale >= lowest_scale_) || std::isinf(*scale)) {
      Fail("a scale of {} does not turn {} elements into {}", *scale, old_size_, new_size_);
    }
    geometry = {.scaled = *scale, .unscaled = 1, .has_scale = true};
  }
  if (region != nullptr) {
    geometry.region_begin = region[0];
    geometry.region_end = region[region_step];
  }
  return geometry;
}

double AxisSampler::SourceOf(double x, const Geometry& geometry) const {
  const double last = old_size_ - 1;
  const double centred = (x + 0.5) * geometry.unscaled / geometry.scaled - 0.5;
  switch (settings_.mapping) {
    case Mapping::kHalfPixel: break;
    case Mapping::kSymmetric:
      return centred + (old_size_ - new_size_ * geometry.unscaled / geometry.scaled) / 2;
    case Mapping::kPyTorch: return new_size_ > 1 ? centred : 0;
    case Mapping::kCorners: return new_size_ > 1 ? x * last / (new_size_ - 1) : 0;
    case Mapping::kAsymmetric: return x * geometry.unscaled / geometry.scaled;
    case Mapping::kShifted: return centred + 0.5;
    case Mapping::kCrop: {
      const double share = new_size_ > 1 ? x / (new_size_ - 1) : 0.5;
      return std::lerp(geometry.region_begin, geometry.region_end, share) * last;
    }
  }
  return centred;
}

double AxisSampler::Nearest(double x) const {
  switch (settings_.rounding) {
    case Rounding::kHalfDown: return std::ceil(x - 0.5);
    case Rounding::kHalfUp: return std::floor(x + 0.5);
    case Rounding::kDown: return std::floor(x);
    default: return std::ceil(x);
  }
}

int64_t AxisSampler::OffsetOf(double index) const {
  return static_cast<int64_t>(std::clamp(index, 0.0, old_size_ - 1)) * stride_;
}

// Leaves out taps of weight 0, which would turn an infinite neighbour into NaN.
int64_t AxisSampler::Weigh(double x, double scale, ResizeTap* taps) const {
  const double squeeze = settings_.antialias ? std::min(scale, 1.0) : 1;
  const auto reach = static_cast<int64_t>(std::ceil(settings_.radius() / squeeze));
  int64_t count = 0;
  double sum = 0;
  for (int64_t k = 1 - reach; k <= reach; ++k) {
    const double index = std::floor(x) + static_cast<double>(k);
    const double distance = (index - x) * squeeze;
    const double weight = settings_.filter == Filter::kCubic
                              ? CubicWeight(distance, settings_.cubic_coefficient)
                              : LinearWeight(distance);
    if (weight == 0 || (settings_.exclude_outside && (index < 0 || index >= old_size_))) continue;
    taps[count++] = {OffsetOf(index), weight};
    sum += weight;
  }
  for (ResizeTap& tap : std::span(taps, count)) {
    tap.weight /= sum;
  }
  return count;
}

}  // namespace infini::ops
