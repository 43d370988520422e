#include "engine/bridge/exact_halves.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "engine/bridge/host_values.h"

namespace infini::engine {
namespace {

using rt::DataType;

constexpr size_t kFloatsPerPart = size_t{1} << 16;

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

std::optional<ops::Array> AsExact(DataType half, const ops::Layout& layout, const ReadPart& read) {
  const auto count = static_cast<size_t>(layout.count());
  std::optional<ops::Array> halves;
  std::vector<float> values;
  for (size_t done = 0; done < count; done += values.size()) {
    values.resize(std::min(kFloatsPerPart, count - done));
    read(done * sizeof(float),
         {reinterpret_cast<char*>(values.data()), values.size() * sizeof(float)});
    if (!AreExactIn(half, values)) return std::nullopt;
    if (!halves) halves = ops::Array::Empty(half, layout);
    const ops::Array narrow =
        ConvertArray(ops::Tensor(values.data(), {values.size()}, DataType::kFloat32), half);
    std::memcpy(halves->storage.data() + done * SizeOf(half), narrow.storage.data(),
                narrow.storage.size());
  }
  return halves;
}

}  // namespace

std::optional<ops::Array> AsExactHalves(const ops::Layout& layout, const ReadPart& read) {
  std::optional<ops::Array> halves = AsExact(DataType::kBFloat16, layout, read);
  return halves ? halves : AsExact(DataType::kFloat16, layout, read);
}

ops::Array Narrowest(const ops::Array& tensor) {
  const ops::Layout layout = ops::Layout::Of(tensor.view);
  if (tensor.view.dtype() != DataType::kFloat32 ||
      !layout.Permuted(layout.Order()).Satisfies(ops::Access::kDense)) {
    return tensor;
  }
  const auto read = [&](size_t offset, std::span<char> target) {
    std::memcpy(target.data(), static_cast<const char*>(tensor.view.data()) + offset,
                target.size());
  };
  return AsExactHalves(layout, read).value_or(tensor);
}

}  // namespace infini::engine
