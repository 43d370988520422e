#include "kernels/cuda/operators/walks.h"

#include <algorithm>

namespace infini::cuda {

Walk WalkAlong(Axes axes, int lanes) {
  if (axes.empty()) axes.push_back({1, {}});
  if (axes.size() > kMaxAxes) {
    throw Error(StrCat("its tensors have ", axes.size(),
                       " axes that do not merge, but the limit is ", kMaxAxes),
                Error::Kind::kNotSupported);
  }
  Walk walk{};
  walk.count = 1;
  walk.lanes = lanes;
  walk.run_length = axes[0].size;
  std::ranges::copy(axes[0].strides, walk.steps);
  axes[0].size = CeilDivide<int64_t>(axes[0].size, lanes);
  for (int64_t& stride : axes[0].strides) {
    stride = axes[0].size > 1 ? stride * lanes : 0;
  }
  for (const ops::LoopAxis& axis : axes) {
    Walk::Axis& own = walk.axes[walk.rank++];
    own.size = Divisor(axis.size);
    std::ranges::copy(axis.strides, own.strides);
    walk.count *= axis.size;
  }
  return walk;
}

Walk WalkOf(const std::vector<Layout>& layouts, int lanes) {
  return WalkAlong(ops::CollapseAxes(layouts), lanes);
}

Walk RowMajorWalkOf(const std::vector<Layout>& layouts) {
  return WalkAlong(ops::CollapseAxes(layouts, ops::LoopOrder::kRowMajor));
}

Rows RowsAlong(size_t axis, std::vector<Layout> layouts) {
  Rows rows{};
  rows.length = layouts.back().shape[axis];
  for (size_t operand = 0; operand < layouts.size(); ++operand) {
    rows.steps[operand] = layouts[operand].strides[axis];
    layouts[operand] = layouts[operand].WithoutAxis(axis);
  }
  rows.starts = WalkOf(layouts);
  return rows;
}

}  // namespace infini::cuda
