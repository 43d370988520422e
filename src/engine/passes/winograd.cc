#include "engine/passes/winograd.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/passes/causality.h"
#include "infini/ops/schemas/convolution.h"

namespace infini::engine {
namespace {

// What the filters that have been read so far show. The first few settle it for a learnt layer.
class FilterEvidence {
 public:
  explicit FilterEvidence(int64_t taps) : is_tap_used_(taps) {}

  void Add(const ConstantTensor& filters) {
    const Array dense = Array::CopyOf(filters.Read().view);
    const auto* weights = static_cast<const float*>(dense.view.data());
    for (int64_t index = 0; index < filters.count(); ++index) {
      const float weight = weights[index];
      has_negative_ |= weight < 0;
      has_positive_ |= weight > 0;
      has_fraction_ |= weight != std::trunc(weight);
      if (weight != 0) is_tap_used_[index % is_tap_used_.size()] = true;
    }
  }

  // Unlike filters that count, average or take differences, unlike ConvInteger's, and unlike those
  // of an autoregressive image model, which all leave out the later pixels.
  bool LooksLearnt() const {
    return has_negative_ && has_positive_ && has_fraction_ &&
           std::ranges::count(is_tap_used_, false) == 0;
  }

 private:
  bool has_negative_ = false;
  bool has_positive_ = false;
  bool has_fraction_ = false;
  std::vector<bool> is_tap_used_;
};

bool HasSuitableWeights(const Node& node) {
  const std::optional<ConstantTensor>& weight = node.inputs[schema::Conv::kWeight]->constant;
  if (!weight || weight->dtype() != DataType::kFloat32 || weight->count() == 0) return false;
  const int64_t filters = weight->shape()[0];
  const int64_t taps = weight->count() / filters / weight->shape()[1];
  if (taps == 1) return false;
  FilterEvidence evidence(taps);
  for (int64_t read = 0; read < filters && !evidence.LooksLearnt(); read += read + 1) {
    evidence.Add(weight->Rows(read, read + 1));
  }
  return evidence.LooksLearnt();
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
