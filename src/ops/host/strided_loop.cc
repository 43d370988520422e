#include "ops/host/strided_loop.h"

#include "base/format.h"

namespace infini::ops {

StridedLoop::StridedLoop(const std::vector<Layout>& layouts, Walk walk)
    : count_(layouts[0].count()) {
  const Layout& first = layouts[0];
  if (first.rank() > kMaxRank) Fail("rank {} is above the limit of {}", first.rank(), kMaxRank);
  const AxisOrder order = first.Order();
  for (size_t position = first.rank(); position-- > 0;) {
    const size_t index = walk == Walk::kRowMajor ? position : order[position];
    Axis axis{first.shape[index], {}};
    if (axis.size == 1) continue;
    bool merges = !axes_.empty();
    for (size_t operand = 0; operand < layouts.size(); ++operand) {
      axis.strides[operand] = layouts[operand].strides[index];
      merges = merges && axis.strides[operand] == axes_.back().strides[operand] * axes_.back().size;
    }
    if (merges) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, {1, 1, 1, 1}});
}

StridedLoop StridedLoop::Elementwise(const Problem& problem) {
  std::vector<Layout> layouts = {problem.output().layout};
  for (size_t index = 0; index < problem.inputs.size(); ++index) {
    layouts.push_back(problem.input(index).layout.BroadcastTo(problem.output().shape()));
  }
  return StridedLoop(layouts);
}

}  // namespace infini::ops
