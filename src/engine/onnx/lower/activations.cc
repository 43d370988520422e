// Activations, on their own and as other operators name them.
#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

constexpr float kSeluAlpha = 1.6732631922F;
constexpr float kSeluGamma = 1.0507010221F;

Term Elu(Term x, double alpha) { return Where(x < 0, alpha * x.Apply("expm1"), x); }
Term Softsign(Term x) { return x / (1 + x.Apply("abs")); }
Term ThresholdedRelu(Term x, double alpha) { return Where(x > alpha, x, 0); }
Term LeakyRelu(Term x, double alpha) { return x.Apply("leaky_relu", {{"alpha", alpha}}); }

Term HardSigmoid(Term x, double alpha, double beta) {
  return x.Apply("hard_sigmoid", {{"alpha", alpha}, {"beta", beta}});
}

// For a formula of several operators, which is computed in float32 or float64.
Lowering Formula(Term (*formula)(OnnxNode& node, Term x)) {
  return [formula](OnnxNode& node) {
    const Term x = node.Input(0);
    return formula(node, x.AsReal()).Cast(x.dtype());
  };
}

Term Celu(OnnxNode& node, Term x) {
  const double alpha = node.Float("alpha", 1);
  return Max(x, 0) + Min(alpha * (x / alpha).Apply("expm1"), 0);
}

Term Selu(OnnxNode& node, Term x) {
  return node.Float("gamma", kSeluGamma) * Elu(x, node.Float("alpha", kSeluAlpha));
}

Term Shrink(OnnxNode& node, Term x) {
  const double bias = node.Float("bias", 0);
  const double threshold = node.Float("lambd", 0.5F);
  return Where(x < -threshold, x + bias, Where(x > threshold, x - bias, 0));
}

Term Mish(OnnxNode& /*node*/, Term x) { return x * x.Apply("softplus").Apply("tanh"); }

Term Swish(OnnxNode& node, Term x) {
  const double alpha = node.Float("alpha", 1);
  return alpha == 1 ? x.Apply("silu") : x * (alpha * x).Apply("sigmoid");
}

Term Gelu(OnnxNode& node, Term x) {
  const bool is_tanh = node.Choice("approximate", {"none", "tanh"}) == "tanh";
  return x.Apply(is_tanh ? "gelu_tanh" : "gelu");
}

// What a gate multiplies. It does not broadcast.
Term GatedInput(OnnxNode& node) {
  const Term gate = node.Input(0);
  const Term gated = node.Input(1);
  if (gated.dtype() != gate.dtype()) {
    Fail("A is {} and B is {}; the types must be equal", NameOf(gate.dtype()),
         NameOf(gated.dtype()));
  }
  return gated.WithShape({gate.Shape()}, "B");
}

Term SwiGlu(OnnxNode& node) {
  const Term gate = node.Input(0);
  if (node.Float("alpha", 1) == 1) return GatedInput(node).With("swiglu", {gate});
  return (Swish(node, gate.Widened()) * GatedInput(node).Widened()).Cast(gate.dtype());
}

Term GeGlu(OnnxNode& node) {
  const Term gate = node.Input(0);
  return (Gelu(node, gate.Widened()) * GatedInput(node).Widened()).Cast(gate.dtype());
}

Term PRelu(OnnxNode& node) {
  const Term x = node.Input(0);
  const Term slope = node.Input(1);
  const double number = ScalarOf(slope).value_or(NAN);
  if (std::isfinite(number) && IsFloat(x.dtype()) && slope.dtype() == x.dtype() &&
      slope->rank() <= x->rank())
    return LeakyRelu(x, number);
  return Max(x, 0) + slope * Min(x, 0);
}

double TakeFirst(std::span<const float>& parameters, float otherwise) {
  if (parameters.empty()) return otherwise;
  return std::exchange(parameters, parameters.subspan(1)).front();
}

}  // namespace

Term Activate(std::string_view name, Term x, std::span<const float>& alphas,
              std::span<const float>& betas) {
  std::string kind(name);
  std::ranges::transform(kind, kind.begin(), [](unsigned char c) { return std::tolower(c); });
  if (kind == "relu" || kind == "tanh" || kind == "sigmoid" || kind == "softplus")
    return x.Apply(kind);
  if (kind == "softsign") return Softsign(x);
  if (kind == "elu") return Elu(x, TakeFirst(alphas, 1));
  if (kind == "selu") return TakeFirst(betas, kSeluGamma) * Elu(x, TakeFirst(alphas, kSeluAlpha));
  if (kind == "hardswish") return x.Apply("hard_swish");
  if (kind == "leakyrelu") return LeakyRelu(x, TakeFirst(alphas, 0.01F));
  if (kind == "thresholdedrelu") return ThresholdedRelu(x, TakeFirst(alphas, 1));
  if (kind == "hardsigmoid") return HardSigmoid(x, TakeFirst(alphas, 0.2F), TakeFirst(betas, 0.5F));
  if (kind == "affine") return TakeFirst(alphas, 1) * x + TakeFirst(betas, 0);
  if (kind == "scaledtanh") return TakeFirst(alphas, 1) * (TakeFirst(betas, 1) * x).Apply("tanh");
  if (kind == "parametricsoftplus") {
    return TakeFirst(alphas, 1) * (TakeFirst(betas, 1) * x).Apply("softplus");
  }
  Fail("the activation \"{}\" is not known", name);
}

void AddActivationLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"Celu", Formula(Celu)},
      {"GeGLU", GeGlu},
      {"HardSwish", As("hard_swish")},
      {"Mish", Formula(Mish)},
      {"PRelu", PRelu},
      {"Relu", As("relu")},
      {"Selu", Formula(Selu)},
      {"Shrink", Formula(Shrink)},
      {"Sigmoid", As("sigmoid")},
      {"Softplus", As("softplus")},
      {"SwiGLU", SwiGlu},
      {"Swish", Formula(Swish)},
      {"Tanh", As("tanh")},
  });
  lowerings["Elu"] = Formula([](OnnxNode& node, Term x) { return Elu(x, node.Float("alpha", 1)); });
  lowerings["Gelu"] = [](OnnxNode& node) { return Gelu(node, node.Input(0)); };
  lowerings["Softsign"] = Formula([](OnnxNode&, Term x) { return Softsign(x); });
  lowerings["ThresholdedRelu"] =
      Formula([](OnnxNode& node, Term x) { return ThresholdedRelu(x, node.Float("alpha", 1)); });
  lowerings["HardSigmoid"] = [](OnnxNode& node) {
    return HardSigmoid(node.Input(0), node.Float("alpha", 0.2F), node.Float("beta", 0.5F));
  };
  lowerings["LeakyRelu"] = [](OnnxNode& node) {
    return LeakyRelu(node.Input(0), node.Float("alpha", 0.01F));
  };
}

}  // namespace infini::engine::onnx
