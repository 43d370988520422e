#include "engine/passes/winograd.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "engine/passes/causality.h"
#include "infini/ops/schemas/convolution.h"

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

bool HasSuitableWeights(const Node& node) {
  const std::optional<ConstantTensor>& constant = node.inputs[schema::Conv::kWeight]->constant;
  if (!constant || constant->dtype() != DataType::kFloat32 ||
      node.inputs[schema::Conv::kWeight]->rank() < 3)
    return false;
  // A pointwise weight need not be read.
  if (constant->count() == constant->shape()[0] * constant->shape()[1]) return false;
  const Array weight = constant->Read();
  const Array dense = weight.view.IsContiguous() ? weight : Array::CopyOf(weight.view);
  const std::span weights(static_cast<const float*>(dense.view.data()), dense.view.numel());
  return LookLearnt(weights) &&
         !HaveMaskedTap(weights, weights.size() / dense.view.size(0) / dense.view.size(1));
}

}  // namespace

void AllowWinograd(Graph& graph) {
  const std::unordered_set<const Node*> causal = FindCausalConvs(graph);
  for (Node& node : graph.nodes()) {
    node.allows_winograd =
        node.Is(schema::Conv::kName) && !causal.contains(&node) && HasSuitableWeights(node);
  }
}

}  // namespace infini::engine
