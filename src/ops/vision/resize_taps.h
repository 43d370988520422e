// Which positions of a resized axis make each new one, and with what weights.
#pragma once

#include <span>

#include "infini/ops/kernel.h"

namespace infini::ops {

enum ResizeInput : size_t { kResized, kNewSize, kResizeScale, kResizeRegion };

struct INFINI_API ResizeSettings {
  enum class Filter { kNearest, kLinear, kCubic };
  enum class Mapping { kHalfPixel, kSymmetric, kPyTorch, kCorners, kAsymmetric, kShifted, kCrop };
  enum class Rounding { kHalfDown, kHalfUp, kDown, kUp };

  explicit ResizeSettings(const Attributes& attributes);

  double radius() const { return filter == Filter::kCubic ? 2 : 1; }

  Filter filter;
  Mapping mapping;
  Rounding rounding;
  double cubic_coefficient;
  bool antialias;
  bool exclude_outside;
};

struct ResizeTap {
  int64_t offset;
  double weight;
};

// A position with no taps lies outside the input.
struct ResizeTaps {
  int64_t* counts;
  ResizeTap* taps;
  int64_t pitch;

  std::span<const ResizeTap> at(int64_t position) const {
    return {taps + position * pitch, static_cast<size_t>(counts[position])};
  }
};

class INFINI_API AxisSampler {
 public:
  // A tap's offset is its position times `stride`.
  AxisSampler(const Problem& problem, size_t axis, int64_t stride);

  size_t table_bytes() const;
  // All is host memory. The scale and the region are null if the problem lacks them.
  ResizeTaps Fill(void* memory, const double* scale, const double* region,
                  int64_t region_step) const;

 private:
  struct Geometry;

  int64_t positions() const { return static_cast<int64_t>(new_size_); }
  int64_t pitch() const;
  Geometry GeometryOf(const double* scale, const double* region, int64_t region_step) const;
  double SourceOf(double x, const Geometry& geometry) const;
  double Nearest(double x) const;
  int64_t OffsetOf(double index) const;
  int64_t Weigh(double x, double scale, ResizeTap* taps) const;

  ResizeSettings settings_;
  double old_size_;
  double new_size_;
  int64_t stride_;
  double lowest_scale_;
};

}  // namespace infini::ops
