#include "engine/onnx/ml/shared.h"

#include <cmath>
#include <numbers>

#include "engine/graph/text.h"

namespace infini::engine::onnx::ml {
namespace {

// The inverse of the normal distribution function: Winitzki's estimate, and then Newton's method.
Term Probit(Term probability) {
  constexpr double kShape = 0.147;
  const Term y = probability.Cast(DataType::kFloat64) * 2 - 1;
  const Term logarithm = (1 - y * y).Apply("log");
  const Term middle = logarithm / 2 + 2 / (std::numbers::pi * kShape);
  const Term magnitude =
      ((middle * middle - logarithm / kShape).Apply("sqrt") - middle).Apply("sqrt");
  Term x = Where(y < 0, magnitude.Apply("neg"), magnitude);
  for (int step = 0; step < 3; ++step) {
    x = x - (x.Apply("erf") - y) * (x * x).Apply("exp") / (2 * std::numbers::inv_sqrtpi);
  }
  return (Where(Equal(y.Apply("abs"), 1), y * HUGE_VAL, x) * std::numbers::sqrt2)
      .Cast(probability.dtype());
}

// Scores of 0 stay 0, and take no part.
Term SoftmaxOfOthersThanZero(Term scores) {
  constexpr double kTiny = 1e-7;
  const Term is_zero = scores.Apply("abs") <= kTiny;
  return Where(is_zero, 0, Where(is_zero, -HUGE_VAL, scores).Apply("softmax"));
}

}  // namespace

Term FloatList(OnnxNode& node, std::string_view name, DataType dtype) {
  const std::vector<float> numbers = node.Floats(name);
  if (numbers.empty()) Fail("attribute \"{}\" is missing or empty", name);
  return ListOf(node.graph(), dtype, std::vector<double>(numbers.begin(), numbers.end()));
}

std::vector<double> Reals(OnnxNode& node, const std::string& name) {
  const std::vector<float> numbers = node.Floats(name);
  const Term tensor = node.Tensor(name + "_as_tensor");
  return tensor != nullptr ? ElementsOf<double>(tensor)
                           : std::vector<double>(numbers.begin(), numbers.end());
}

Term Categories(OnnxNode& node, const std::string& integers, const std::string& strings) {
  const ops::Ints numbers = node.Ints(integers);
  const std::vector<std::string_view> texts = node.Strings(strings);
  if (!numbers.empty() && !texts.empty()) Fail("it has both {} and {}", integers, strings);
  return texts.empty() ? Term(node.graph().Integers(numbers)) : StringList(node.graph(), texts);
}

Term Rows(OnnxNode& node) {
  const Term x = node.Input(0);
  return x->rank() == 1 ? x.Unsqueeze({0}) : x.WithRank(2, "[rows, features]");
}

Term Transformed(Term scores, std::string_view transform) {
  if (transform == "SOFTMAX") return scores.Apply("softmax");
  if (transform == "LOGISTIC") return scores.Apply("sigmoid");
  if (transform == "SOFTMAX_ZERO") return SoftmaxOfOthersThanZero(scores);
  return transform == "PROBIT" ? Probit(scores) : scores;
}

std::string_view TransformOf(OnnxNode& node) {
  return node.Choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Term Labels(OnnxNode& node, const char* name) {
  const Term labels = Categories(node, name, "classlabels_strings");
  if (labels.KnownSize(0) == 0) Fail("attribute \"{}\" is missing or empty", name);
  return labels;
}

Term BestLabel(Term labels, Term scores) {
  const Term checked =
      scores.WithShape({scores.Size(0), labels.Size(0)}, "the scores of the classes");
  return labels.Gather(0,
                       checked.Apply("arg_extreme", {{"axis", 1}, {"largest", true}}).Squeeze({1}));
}

}  // namespace infini::engine::onnx::ml

void infini::engine::onnx::AddMachineLearningLowerings(Lowerings& lowerings) {
  ml::AddCategoryLowerings(lowerings);
  ml::AddFeatureLowerings(lowerings);
  ml::AddLinearLowerings(lowerings);
  ml::AddTreeLowerings(lowerings);
}
