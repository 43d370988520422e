// Operators that sample images at computed positions, and those of detection.
#pragma once

#include <cstdint>

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

struct ResizeAxis {
  static constexpr const char* kName = "resize_axis";
  enum Input : std::size_t { kInput, kSize, kScale, kRegion };
  static Parameters Inputs() {
    return {{"input"}, ShapeOperand("size"), Optional("scale"), Optional("region")};
  }
};

struct GridSample {
  static constexpr const char* kName = "grid_sample";
  enum Input : std::size_t { kInput, kGrid };
  static Parameters Inputs() { return {{"input"}, {"grid"}}; }
};

struct OverlapAdd {
  static constexpr const char* kName = "overlap_add";
  enum Input : std::size_t { kInput, kSizes, kPads };
  static Parameters Inputs() { return {{"input"}, ShapeOperand("sizes"), ShapeOperand("pads")}; }
};

struct RoiPool {
  static constexpr const char* kName = "roi_pool";
  enum Input : std::size_t { kInput, kRegions, kImages };
  static Parameters Inputs() { return {{"input"}, {"regions"}, {"images"}}; }
};

struct NonMaxSuppression {
  static constexpr const char* kName = "non_max_suppression";
  enum Input : std::size_t { kBoxes, kScores, kLimit, kMaxOverlap, kMinScore };
  static Parameters Inputs() {
    return {{"boxes"}, {"scores"}, ShapeOperand("limit"), {"max_overlap"}, Optional("min_score")};
  }
  enum Output : std::size_t { kSelected, kCount };
  static std::vector<std::string> Outputs() { return {"selected", "count"}; }
};

}  // namespace infini::schema

namespace infini::ops {

// The attributes of resize_axis.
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
  std::int64_t offset;
  double weight;
};

// A position with no taps lies outside the input.
struct ResizeTaps {
  std::int64_t* counts;
  ResizeTap* taps;
  std::int64_t pitch;

  rt::ListView<ResizeTap> at(std::int64_t position) const {
    return {taps + position * pitch, static_cast<std::size_t>(counts[position])};
  }
};

// Which positions of a resized axis make each new one, and with what weights.
class INFINI_API AxisSampler {
 public:
  // A tap's offset is its position times `stride`.
  AxisSampler(const Problem& problem, std::size_t axis, std::int64_t stride);

  std::size_t table_bytes() const;
  // All is host memory. The scale and the region are null if the problem lacks them.
  ResizeTaps Fill(void* memory, const double* scale, const double* region,
                  std::int64_t region_step) const;

 private:
  struct Geometry;

  std::int64_t positions() const { return static_cast<std::int64_t>(new_size_); }
  std::int64_t pitch() const;
  Geometry GeometryOf(const double* scale, const double* region, std::int64_t region_step) const;
  double SourceOf(double x, const Geometry& geometry) const;
  double Nearest(double x) const;
  std::int64_t OffsetOf(double index) const;
  std::int64_t Weigh(double x, double scale, ResizeTap* taps) const;

  ResizeSettings settings_;
  double old_size_;
  double new_size_;
  std::int64_t stride_;
  double lowest_scale_;
};

}  // namespace infini::ops
