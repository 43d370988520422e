// The gates and gated norms that ONNX Runtime's tools write around linear attention and experts.
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Term GatedRmsNorm(OnnxNode& node) {
  const Term x = node.Input(0).Widened();
  const Term weight = node.Input(1).WithRank(1, "a list").Widened();
  const Term groups = x.Reshape({x.Count() / weight.Size(0), weight.Size(0)});
  const Term y = RmsNorm(groups, weight, -1, node.Float("epsilon", 1e-5F)).Reshape({x.Shape()});
  const bool is_sigmoid = node.Choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
  const Term gate = node.Input(2).Widened().Apply(is_sigmoid ? "sigmoid" : "silu");
  return (y * gate).Cast(node.Input(0).dtype());
}

Term GatedAdd(OnnxNode& node) {
  Term gate = node.Input(2);
  if (const Term weight = node.OptionalInput(3)) gate = MatMul(gate, weight).Apply("sigmoid");
  return node.Input(0) + node.Input(1) * gate;
}

Outputs LinearAttentionGate(OnnxNode& node) {
  const Term sum = node.Input(0).Widened() + node.Input(1);
  std::span<const float> none;
  const Term decay = node.Input(2) * Activate("Softplus", sum, none, none);
  const Term rate = node.OptionalInput(3);
  return {decay.Cast(node.Input(0).dtype()), rate != nullptr ? rate.Apply("sigmoid") : rate};
}

Term ScaledSilu(OnnxNode& node) {
  const Term x = node.Input(0).Widened();
  const Term scale = OrElse(node.OptionalInput(1), x.Like(node.Float("alpha", 1)));
  return (x * scale.Cast(x.dtype()).Reshape({})).Apply("silu").Cast(node.Input(0).dtype());
}

}  // namespace

void AddMicrosoftGateLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"com.microsoft.GatedAdd", GatedAdd},
      {"com.microsoft.GatedRMSNorm", GatedRmsNorm},
      {"com.microsoft.LinearAttentionGate", LinearAttentionGate},
      {"com.microsoft.ScaledSiLU", ScaledSilu},
  });
}

}  // namespace infini::engine::onnx
