// From layouts to what a kernel walks.
#pragma once

#include <vector>

#include "kernels/cuda/device/rows.h"
#include "kernels/cuda/operators/kernels.h"
#include "ops/host/strided_loop.h"

namespace infini::cuda {

using Axes = std::vector<ops::StridedLoop::Axis>;

// The innermost axis comes first. Throws Error if there are more than kMaxAxes.
Walk WalkAlong(Axes axes, int lanes = 1);

// Over layouts of one shape, in the order in which the first lies in memory.
Walk WalkOf(const std::vector<Layout>& layouts, int lanes = 1);
Walk RowMajorWalkOf(const std::vector<Layout>& layouts);

// The rows along an axis, as Rows or Lines. The layouts may differ in that axis's size, and the
// last one's counts.
template <typename Result>
Result RowsAlong(size_t axis, std::vector<Layout> layouts) {
  Result rows{};
  rows.length = layouts.back().shape[axis];
  for (size_t operand = 0; operand < layouts.size(); ++operand) {
    rows.steps[operand] = layouts[operand].strides[axis];
    layouts[operand] = layouts[operand].WithoutAxis(axis);
  }
  rows.starts = WalkOf(layouts);
  return rows;
}

// For an operand that is absent.
inline Layout Nowhere(const Sizes& shape) { return Layout{}.BroadcastTo(shape); }

// Its offsets are the positions along an axis.
inline Layout PositionsAlong(size_t axis, const Sizes& shape) {
  Layout layout = Nowhere(shape);
  layout.strides[axis] = 1;
  return layout;
}

// The axes of `outer`, then those of `inner`.
Layout Joined(Layout outer, const Layout& inner);

}  // namespace infini::cuda
