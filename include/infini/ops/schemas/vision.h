// Operators that sample images at computed positions, and those of detection.
#pragma once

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
