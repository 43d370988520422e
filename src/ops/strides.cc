#include "infini/ops/strides.h"

#include "base/format.h"
#include "infini/ops/tensor_info.h"

namespace infini::ops {

size_t ResolveAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) Fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

std::vector<LoopAxis> CollapseAxes(const std::vector<Layout>& layouts, LoopOrder order) {
  if (layouts.empty() || layouts.size() > LoopAxis::kMaxOperands) {
    Fail(Error::Kind::kArgument, "a loop takes 1 to {} layouts, but got {}", LoopAxis::kMaxOperands,
         layouts.size());
  }
  const Layout& first = layouts[0];
  if (first.rank() > kMaxRank) Fail("rank {} is above the limit of {}", first.rank(), kMaxRank);
  const AxisOrder in_memory = first.Order();
  std::vector<LoopAxis> axes;
  for (size_t position = first.rank(); position-- > 0;) {
    const size_t index = order == LoopOrder::kRowMajor ? position : in_memory[position];
    LoopAxis axis{first.shape[index], {}};
    if (axis.size == 1) continue;
    bool merges = !axes.empty();
    for (size_t operand = 0; operand < layouts.size(); ++operand) {
      axis.strides[operand] = layouts[operand].strides[index];
      merges = merges && axis.strides[operand] == axes.back().strides[operand] * axes.back().size;
    }
    if (merges) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, {1, 1, 1, 1}});
  return axes;
}

}  // namespace infini::ops
