#include "infini/ops/layout.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/arithmetic.h"
#include "infini/ops/kernel.h"

namespace infini::ops {
namespace {

AxisOrder RowMajorOrder(size_t rank) {
  AxisOrder order(rank, 0);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// Whether the axes, in order, walk memory as one axis with this stride.
bool MergesIntoOneAxis(const Layout& layout, int64_t stride) {
  for (size_t axis = layout.rank(); axis-- > 0;) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != stride) return false;
    stride *= layout.shape[axis];
  }
  return true;
}

bool IsContiguousAlong(const Layout& layout, size_t axis) {
  return layout.shape[axis] == 1 || layout.strides[axis] == 1;
}

}  // namespace

Layout Layout::Dense(const Sizes& shape) { return Dense(shape, RowMajorOrder(shape.size())); }

Layout Layout::Dense(const Sizes& shape, const AxisOrder& order) {
  Layout layout{shape, shape};
  int64_t stride = 1;
  for (size_t position = order.size(); position-- > 0;) {
    layout.strides[order[position]] = stride;
    stride = CheckedMultiply(stride, std::max<int64_t>(shape[order[position]], 1));
  }
  return layout;
}

Layout Layout::Dense(const Sizes& shape, Access access) {
  AxisOrder order = RowMajorOrder(shape.size());
  if (access == Access::kChannelsLast && shape.size() > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return Dense(shape, order);
}

int64_t Layout::count() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, CheckedMultiply);
}

bool Layout::Satisfies(Access access) const {
  if (rank() == 0 || count() == 0) return true;
  switch (access) {
    case Access::kAnyStrides: return true;
    case Access::kDense: return MergesIntoOneAxis(*this, 1);
    case Access::kUnitLastStride: return IsContiguousAlong(*this, rank() - 1);
    case Access::kChannelsLast:
      if (rank() == 1) return IsContiguousAlong(*this, 0);
      return IsContiguousAlong(*this, 1) && MergesIntoOneAxis(WithoutAxis(1), PixelPitch());
  }
  return false;
}

AxisOrder Layout::Order() const {
  AxisOrder places;
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != 0) places.push_back(axis);
  }
  AxisOrder sorted = places;
  std::sort(sorted.begin(), sorted.end(), [&](size_t a, size_t b) {
    return std::pair(-std::abs(strides[a]), a) < std::pair(-std::abs(strides[b]), b);
  });
  AxisOrder order = RowMajorOrder(rank());
  for (size_t i = 0; i < places.size(); ++i) {
    order[places[i]] = sorted[i];
  }
  return order;
}

int64_t Layout::PixelPitch() const {
  for (size_t axis = rank(); axis-- > 0;) {
    if (axis != 1 && shape[axis] > 1) return strides[axis];
  }
  return shape[1];
}

Layout Layout::BroadcastTo(const Sizes& target) const {
  Layout result{target, Sizes(target.size(), 0)};
  const size_t added = target.size() - rank();
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1) result.strides[added + axis] = strides[axis];
  }
  return result;
}

Layout Layout::Permuted(const AxisOrder& order) const {
  Layout result;
  for (const size_t axis : order) {
    result.shape.push_back(shape[axis]);
    result.strides.push_back(strides[axis]);
  }
  return result;
}

Layout Layout::Axes(size_t begin, size_t end) const {
  AxisOrder kept(end - begin, 0);
  std::iota(kept.begin(), kept.end(), begin);
  return Permuted(kept);
}

Layout Layout::WithoutAxis(size_t axis) const {
  AxisOrder kept;
  for (size_t other = 0; other < rank(); ++other) {
    if (other != axis) kept.push_back(other);
  }
  return Permuted(kept);
}

int64_t Layout::OffsetOf(int64_t index) const {
  int64_t offset = 0;
  for (size_t axis = rank(); axis-- > 0 && index > 0;) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return offset;
}

Span::Span(const Operand& operand) {
  if (operand.layout.count() == 0) return;
  int64_t below = 0;
  int64_t count = 1;
  for (size_t axis = 0; axis < operand.layout.rank(); ++axis) {
    const int64_t reach = CheckedMultiply(operand.shape()[axis] - 1, operand.strides()[axis]);
    count = CheckedAdd(count, CheckedMultiply(reach, reach < 0 ? -1 : 1));
    below += std::min<int64_t>(reach, 0);
  }
  bytes = ByteSize(count, operand.dtype);
  begin = below * static_cast<int64_t>(SizeOf(operand.dtype));
}

size_t ByteSize(int64_t count, DataType dtype) {
  return static_cast<size_t>(CheckedMultiply(count, static_cast<int64_t>(SizeOf(dtype))));
}

}  // namespace infini::ops
