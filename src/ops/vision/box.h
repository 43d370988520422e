// The boxes of non-maximum suppression.
#pragma once

#include <algorithm>
#include <array>

#include "base/format.h"
#include "infini/ops/schemas/vision.h"

namespace infini::ops {

// In float32 throughout, so that an overlap at the threshold counts as it does where it was tuned.
struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  static Box Read(const float* data, int64_t step, bool is_centred) {
    Box box{};
    for (int64_t axis = 0; axis < 2; ++axis) {
      const float a = data[axis * step];
      const float b = data[(axis + 2) * step];
      box.low[axis] = is_centred ? a - b / 2 : std::min(a, b);
      box.high[axis] = is_centred ? a + b / 2 : std::max(a, b);
    }
    return box;
  }

  float area() const { return std::max(high[0] - low[0], 0.F) * std::max(high[1] - low[1], 0.F); }

  bool Overlaps(const Box& other, float threshold) const {
    const float common = Box{{std::max(low[0], other.low[0]), std::max(low[1], other.low[1])},
                             {std::min(high[0], other.high[0]), std::min(high[1], other.high[1])}}
                             .area();
    return common > 0 && common / (area() + other.area() - common) > threshold;
  }
};

inline float MaxOverlapOf(const Arguments& arguments) {
  const float threshold = *arguments.input<float>(schema::NonMaxSuppression::kMaxOverlap);
  if (!(threshold >= 0 && threshold <= 1))
    Fail("the overlap threshold must be from 0 to 1, but is {}", threshold);
  return threshold;
}

}  // namespace infini::ops
