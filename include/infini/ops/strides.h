// Arithmetic on axes and strides, for the kernels of every device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "infini/export.h"
#include "infini/ops/layout.h"

namespace infini::ops {

// A negative axis counts from the end. Throws Error if it is out of range.
INFINI_API std::size_t ResolveAxis(std::int64_t axis, std::size_t rank);

// The pointer, moved by so many elements.
inline const void* Advance(const void* data, DataType dtype, std::int64_t elements) {
  return static_cast<const std::byte*>(data) + elements * static_cast<std::int64_t>(SizeOf(dtype));
}

inline void* Advance(void* data, DataType dtype, std::int64_t elements) {
  return static_cast<std::byte*>(data) + elements * static_cast<std::int64_t>(SizeOf(dtype));
}

// The axes of `outer`, then those of `inner`.
inline Layout Joined(Layout outer, const Layout& inner) {
  for (std::size_t axis = 0; axis < inner.rank(); ++axis) {
    outer.shape.push_back(inner.shape[axis]);
    outer.strides.push_back(inner.strides[axis]);
  }
  return outer;
}

// One level of a loop over several tensors at once.
struct LoopAxis {
  static constexpr std::size_t kMaxOperands = 4;

  std::int64_t size;
  std::array<std::int64_t, kMaxOperands> strides;  // One for each layout.
};

enum class LoopOrder { kRowMajor, kMemoryOrderOfFirst };

// The fewest loops that walk layouts of one shape together, innermost first. Axes that are
// neighbours in every layout are merged, so dense tensors make one loop. There is at least one.
INFINI_API std::vector<LoopAxis> CollapseAxes(const std::vector<Layout>& layouts,
                                              LoopOrder order = LoopOrder::kMemoryOrderOfFirst);

}  // namespace infini::ops
