#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "infini/export.h"
#include "infini/ops/dim.h"

namespace infini::ops {

inline constexpr std::size_t kMaxRank = 64;

// What is known of a tensor before its data is there.
struct INFINI_API TensorInfo {
  DataType dtype = DataType::kFloat32;
  // Empty while even the rank is unknown.
  std::optional<Dims> shape = {};
  // The elements of a small integer or bool tensor, in row-major order, where they are known.
  std::optional<Dims> values = {};

  // Values are followed for int32, int64 and bool tensors of up to this many elements.
  static constexpr std::int64_t kMaxValues = 2 * kMaxRank;
  static bool CanHoldValues(DataType dtype, std::int64_t count);

  static TensorInfo Of(DataType dtype, const Sizes& shape) { return {dtype, ToDims(shape)}; }
  // Also reads the values, so the tensor must be in host memory.
  static TensorInfo WithValues(const Tensor& tensor);
};

}  // namespace infini::ops
