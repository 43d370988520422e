#include "kernels/cpu/block_walk.h"

#include "base/arithmetic.h"
#include "ops/host/parallel.h"

namespace infini::cpu {

std::vector<WalkAxis> MergedAxes(const std::vector<ops::Layout>& layouts, size_t leader) {
  const ops::AxisOrder order = layouts[leader].Order();
  std::vector<WalkAxis> axes;
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    WalkAxis axis{layouts[leader].shape[*index], {}};
    if (axis.size == 1) continue;
    bool merges = !axes.empty();
    for (size_t operand = 0; operand < layouts.size(); ++operand) {
      axis.strides[operand] = layouts[operand].strides[*index];
      merges = merges && axis.strides[operand] == axes.back().strides[operand] * axes.back().size;
    }
    if (merges) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.size() < 2) axes.resize(2, {1, {}});
  return axes;
}

void MoveLongestAxisTo(size_t place, std::vector<WalkAxis>& axes) {
  const auto first = axes.begin() + static_cast<ptrdiff_t>(place);
  const auto longest = std::ranges::max_element(first, axes.end(), {}, &WalkAxis::size);
  std::rotate(first, longest, longest + 1);
}

int64_t EvenPiece(int64_t size, int64_t wanted, int64_t unit) {
  if (size <= wanted) return std::max<int64_t>(size, 1);
  const int64_t pieces = CeilDivide(size, std::max<int64_t>(wanted, 1));
  return std::min(size, RoundUp(CeilDivide(size, pieces), unit));
}

BlockWalk::BlockWalk(std::vector<WalkAxis> axes, size_t operands, int64_t block_rows,
                     int64_t block_columns)
    : axes_(std::move(axes)), operands_(operands), block_{block_columns, block_rows} {
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    count_ *= CeilDivide(axes_[axis].size, ExtentOf(axis));
  }
}

BlockWalk BlockWalk::InOrderOfFirst(const std::vector<ops::Layout>& layouts) {
  constexpr int64_t kTransposedRows = 64;
  constexpr int64_t kUnit = 64;  // Whole vectors and cache lines, of any type.
  std::vector<WalkAxis> axes = MergedAxes(layouts);
  int64_t least_rows = 1;
  for (size_t operand = 1; operand < layouts.size() && least_rows == 1; ++operand) {
    if (std::abs(axes[0].strides[operand]) <= 1) continue;
    const auto contiguous = std::find_if(axes.begin() + 1, axes.end(), [&](const WalkAxis& axis) {
      return axis.strides[operand] == 1;
    });
    if (contiguous == axes.end()) continue;
    std::rotate(axes.begin() + 1, contiguous, contiguous + 1);
    least_rows = std::min(axes[1].size, kTransposedRows);
  }
  if (axes[0].size * axes[1].size < kSmallBlock) {
    MoveLongestAxisTo(1, axes);
    least_rows = 1;
  }
  const int64_t elements = 2 * ops::kMinTaskCost;
  const int64_t columns =
      EvenPiece(axes[0].size, elements / std::max<int64_t>(least_rows, 1), kUnit);
  const int64_t rows = EvenPiece(axes[1].size, elements / columns, least_rows > 1 ? kUnit : 1);
  return {std::move(axes), layouts.size(), rows, columns};
}

}  // namespace infini::cpu
