// Operators that sample images at computed positions, and those of detection.
#pragma once

#include <cstdint>

#include "infini/ops/geometry/grid.h"
#include "infini/ops/geometry/regions.h"
#include "infini/ops/geometry/resize.h"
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

// A position with no taps lies outside the input.
struct ResizeTaps {
  std::int64_t* counts;
  ResizeTap* taps;
  std::int64_t pitch;

  rt::ListView<ResizeTap> at(std::int64_t position) const {
    return {taps + position * pitch, static_cast<std::size_t>(counts[position])};
  }
};

// The taps of all positions of a resized axis.
class INFINI_API AxisSampler {
 public:
  // A tap's offset is its position times `stride`.
  AxisSampler(const Problem& problem, std::size_t axis, std::int64_t stride);

  const ResizedAxis& axis() const { return axis_; }
  std::size_t table_bytes() const;
  // All is host memory. The scale and the region are null if the problem lacks them.
  ResizeTaps Fill(void* memory, const double* scale, const double* region,
                  std::int64_t region_step) const;

 private:
  ResizedAxis axis_;
};

}  // namespace infini::ops
