// Shapes, strides, and what a kernel may demand of them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "infini/export.h"
#include "infini/rt.h"

namespace infini::ops {

using rt::BFloat16;
using rt::DataType;
using rt::Device;
using rt::Float16;
using rt::kDataTypeToDesc;
using rt::kDataTypeToSize;
using rt::kStringToDataType;
using Tensor = rt::TensorView;

using Sizes = rt::SmallVector<std::int64_t>;

// The axes of a tensor, from the outermost in memory to the innermost.
using AxisOrder = rt::SmallVector<std::size_t>;

// The layouts that a kernel can read or write.
enum class Access {
  kAnyStrides,
  kDense,           // Row-major, without gaps.
  kUnitLastStride,  // The last axis is contiguous; the others are free.
  kChannelsLast,  // Axis 1 is contiguous; the other axes, in order, merge into one with any pitch.
};

// Strides count elements. The stride of an axis of size 1 means nothing.
struct INFINI_API Layout {
  Sizes shape;
  Sizes strides;

  // Throws Error if the number of elements overflows.
  static Layout Dense(const Sizes& shape);
  static Layout Dense(const Sizes& shape, const AxisOrder& order);
  // The dense layout that satisfies `access`; row-major where there is a choice.
  static Layout Dense(const Sizes& shape, Access access);
  static Layout Of(const Tensor& tensor) { return {tensor.shape(), tensor.strides()}; }

  std::size_t rank() const { return shape.size(); }
  std::int64_t count() const;
  bool Satisfies(Access access) const;

  // The order in which the axes lie in memory. Broadcast axes and those of size 1 keep their place.
  AxisOrder Order() const;

  // The distance between neighbouring pixels of a layout that satisfies kChannelsLast.
  std::int64_t PixelPitch() const;

  // The same elements, repeated with stride 0 to fill `target` by NumPy's rules.
  Layout BroadcastTo(const Sizes& target) const;
  Layout Permuted(const AxisOrder& order) const;
  // The axes from `begin` up to `end`.
  Layout Axes(std::size_t begin, std::size_t end) const;
  Layout WithoutAxis(std::size_t axis) const;

  // The element offset of the element that comes `index`-th in row-major order.
  std::int64_t OffsetOf(std::int64_t index) const;

  bool operator==(const Layout& other) const {
    return shape == other.shape && strides == other.strides;
  }
  bool operator!=(const Layout& other) const { return !(*this == other); }
};

// The size of `count` elements. Throws Error if it overflows.
INFINI_API std::size_t ByteSize(std::int64_t count, DataType dtype);

}  // namespace infini::ops
