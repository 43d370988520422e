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

std::optional<ops::Array> AsExact(DataType half, std::string_view bytes, const ops::Layout& layout,
                                  const std::function<void(std::string_view)>& on_read) {
  std::optional<ops::Array> halves;
  std::vector<float> values;
  for (size_t done = 0; done < bytes.size(); done += kFloatsPerPart * sizeof(float)) {
    const std::string_view part = bytes.substr(done, kFloatsPerPart * sizeof(float));
    values.resize(part.size() / sizeof(float));
    std::memcpy(values.data(), part.data(), part.size());
    if (on_read) on_read(part);
    if (!AreExactIn(half, values)) return std::nullopt;
    if (!halves) halves = ops::Array::Empty(half, layout);
    const ops::Array narrow =
        ConvertArray(ops::Tensor(values.data(), {values.size()}, DataType::kFloat32), half);
    std::memcpy(halves->storage.data() + done / 2, narrow.storage.data(), part.size() / 2);
  }
  return halves;
}

}  // namespace

std::optional<ops::Array> AsExactHalves(std::string_view bytes, const ops::Layout& layout,
                                        const std::function<void(std::string_view)>& on_read) {
  std::optional<ops::Array> halves = AsExact(DataType::kBFloat16, bytes, layout, on_read);
  return halves ? halves : AsExact(DataType::kFloat16, bytes, layout, on_read);
}

ops::Array Narrowest(const ops::Array& tensor) {
  const ops::Layout layout = ops::Layout::Of(tensor.view);
  if (tensor.view.dtype() != DataType::kFloat32 ||
      !layout.Permuted(layout.Order()).Satisfies(ops::Access::kDense)) {
    return tensor;
  }
  const std::string_view bytes(static_cast<const char*>(tensor.view.data()),
                               layout.count() * sizeof(float));
  return AsExactHalves(bytes, layout).value_or(tensor);
}

}  // namespace infini::engine
