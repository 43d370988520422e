// From layouts to what a kernel walks.
#pragma once

#include <vector>

#include "infini/ops/strides.h"
#include "kernels/cuda/device/rows.h"
#include "kernels/cuda/operators/kernels.h"

namespace infini::cuda {

using ops::Joined;
using Axes = std::vector<ops::LoopAxis>;

// The innermost axis comes first. Throws Error if there are more than kMaxAxes.
Walk WalkAlong(Axes axes, int lanes = 1);

// Over layouts of one shape, in the order in which the first lies in memory.
Walk WalkOf(const std::vector<Layout>& layouts, int lanes = 1);
Walk RowMajorWalkOf(const std::vector<Layout>& layouts);

// The layouts may differ in that axis's size, and the last one's counts.
Rows RowsAlong(size_t axis, std::vector<Layout> layouts);

// For an operand that is absent.
inline Layout Nowhere(const Sizes& shape) { return Layout{}.BroadcastTo(shape); }

// Its offsets are the positions along an axis.
inline Layout PositionsAlong(size_t axis, const Sizes& shape) {
  Layout layout = Nowhere(shape);
  layout.strides[axis] = 1;
  return layout;
}

}  // namespace infini::cuda
