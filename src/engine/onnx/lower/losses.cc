// The losses of classifiers.
#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Term NegativeLogLikelihood(OnnxNode& node, Term log_probabilities) {
  const Term target = node.Input(1).Cast(DataType::kInt64);
  const Term x = log_probabilities.Widened();
  const Term is_ignored =
      node.Has("ignore_index") ? Equal(target, node.Int("ignore_index")) : target < target;
  const Term classes = Where(is_ignored, 0, target);
  const Term picked = x.With("gather_elements", {classes.Unsqueeze({1})}, {{"axis", 1}})
                          .Reshape({x.Size(0), x.Shape(2)});
  const Term given = node.OptionalInput(2);
  const Term weights =
      Where(is_ignored, 0, given != nullptr ? given.Widened().Gather(0, classes) : x.Like(1));
  Term loss = Where(is_ignored, 0, picked.Apply("neg") * weights);
  const std::string_view reduction = node.Choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none") loss = loss.Reduce("reduce_sum", {}, false);
  if (reduction == "mean") loss = loss / weights.Reduce("reduce_sum", {}, false);
  return loss.Cast(log_probabilities.dtype());
}

Outputs SoftmaxCrossEntropyLoss(OnnxNode& node) {
  const Term log_probabilities = node.Input(0).Apply("log_softmax", {{"axis", 1}});
  return {NegativeLogLikelihood(node, log_probabilities), log_probabilities};
}

}  // namespace

void AddLossLowerings(Lowerings& lowerings) {
  lowerings["NegativeLogLikelihoodLoss"] = [](OnnxNode& node) {
    return NegativeLogLikelihood(node, node.Input(0));
  };
  lowerings["SoftmaxCrossEntropyLoss"] = SoftmaxCrossEntropyLoss;
}

}  // namespace infini::engine::onnx
