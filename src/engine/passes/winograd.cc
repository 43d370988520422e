#include "engine/passes/winograd.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "engine/passes/rules.h"
#include "infini/ops/schemas/convolution.h"
#include "infini/ops/schemas/shape.h"

namespace infini::engine {
namespace {

// Unlike filters that count, average or take differences, and unlike ConvInteger's.
bool LookLearnt(std::span<const float> weights) {
  constexpr float kLargest = 0x1p24F;
  return std::ranges::any_of(weights, [](float weight) { return weight < 0; }) &&
         std::ranges::any_of(weights, [](float weight) { return weight > 0; }) &&
         std::ranges::any_of(weights, [](float weight) { return weight != std::trunc(weight); }) &&
         std::ranges::all_of(weights, [](float weight) { return std::abs(weight) < kLargest; });
}

// As in an autoregressive image model, whose filters all leave out the later pixels.
bool HaveMaskedTap(std::span<const float> weights, size_t taps) {
  for (size_t tap = 0; tap < taps; ++tap) {
    size_t index = tap;
    while (index < weights.size() && weights[index] == 0) {
      index += taps;
    }
    if (index >= weights.size()) return true;
  }
  return false;
}

// Padding of more than half a window shifts the outputs, so that none sees a later input.
bool IsCausal(const Node& conv) {
  const auto shifts = [](int64_t pad) { return pad > 1; };
  if (std::ranges::any_of(conv.attributes.GetInts("pads"), shifts)) return true;
  const Node* pad = Producer(InputOf(conv), "pad");
  if (pad == nullptr || !pad->inputs[schema::Pad::kPads]->info.values) return false;
  return std::ranges::any_of(*pad->inputs[schema::Pad::kPads]->info.values, [&](const Dim& size) {
    return size.is_number() && shifts(size.number());
  });
}

}  // namespace

bool AllowsWinograd(const Node& node) {
  if (!node.Is("conv") || IsCausal(node)) return false;
  const std::optional<Array>& constant = node.inputs[schema::Conv::kWeight]->constant;
  if (!constant || constant->view.dtype() != DataType::kFloat32 ||
      node.inputs[schema::Conv::kWeight]->rank() < 3)
    return false;
  const Array dense = constant->view.IsContiguous() ? *constant : Array::CopyOf(constant->view);
  const std::span weights(static_cast<const float*>(dense.view.data()), dense.view.numel());
  return LookLearnt(weights) &&
         !HaveMaskedTap(weights, weights.size() / dense.view.size(0) / dense.view.size(1));
}

}  // namespace infini::engine
