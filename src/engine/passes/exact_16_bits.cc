#include "engine/passes/exact_16_bits.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "engine/bridge/host_values.h"

namespace infini::engine {
namespace {

using rt::DataType;

constexpr int64_t kFloatsPerPart = int64_t{1} << 16;

bool AreExactIn(DataType half, std::span<const float> values) {
  uint32_t all_bits = 0;
  for (const float value : values) {
    all_bits |= std::bit_cast<uint32_t>(value);
  }
  if (half == DataType::kBFloat16) return (all_bits & 0xffffU) == 0;
  // Sums with 0.5 have steps of 2^-24, as the smallest float16 values do.
  return (all_bits & 0x1fffU) == 0 && std::ranges::all_of(values, [](float value) {
           const float size = std::abs(value);
           return size < 0x1p-14F ? size + 0.5F - 0.5F == size : size <= 65504;
         });
}

bool IsExactIn(DataType half, const ConstantTensor& list) {
  for (int64_t done = 0; done < list.count(); done += kFloatsPerPart) {
    const ops::Array part = list.Rows(done, kFloatsPerPart).Read();
    if (!AreExactIn(half, {static_cast<const float*>(part.view.data()), part.view.numel()}))
      return false;
  }
  return true;
}

// It converts the values as they are read.
ConstantTensor ConvertedList(const ConstantTensor& list, DataType half) {
  const auto read = [list, half](size_t offset, std::span<char> target) {
    const auto first = static_cast<int64_t>(offset / SizeOf(half));
    const auto count = static_cast<int64_t>(target.size() / SizeOf(half));
    for (int64_t done = 0; done < count; done += kFloatsPerPart) {
      const ops::Array part =
          list.Rows(first + done, std::min(kFloatsPerPart, count - done)).Read();
      const rt::Buffer converted = ConvertArray(part.view, half).storage;
      std::memcpy(target.data() + done * SizeOf(half), converted.data(), converted.size());
    }
  };
  return {half, list.shape(), read};
}

}  // namespace

ConstantTensor In16BitsIfExact(const ConstantTensor& tensor) {
  const ops::Layout& layout = tensor.layout();
  if (tensor.dtype() != DataType::kFloat32 ||
      !layout.Permuted(layout.Order()).Satisfies(ops::Access::kDense)) {
    return tensor;
  }
  const ConstantTensor list = tensor.Viewed(ops::Layout::Dense({tensor.count()}));
  for (const DataType half : {DataType::kBFloat16, DataType::kFloat16}) {
    if (!IsExactIn(half, list)) continue;
    const ConstantTensor converted = ConvertedList(list, half);
    // Converting at once lets float32 values that are in memory be freed.
    return (tensor.is_in_memory() ? ConstantTensor(converted.Read()) : converted).Viewed(layout);
  }
  return tensor;
}

}  // namespace infini::engine
