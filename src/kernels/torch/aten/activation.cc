#include "kernels/torch/aten/activation.h"

#include <map>
#include <numbers>

namespace infini::aten {
namespace {

// ATen refuses a number that the tensor's type cannot hold.
double Rounded(double number, const Tensor& like) {
  return at::scalar_tensor(number, at::kDouble).to(like.scalar_type()).item<double>();
}

// ATen's own takes 1 + erf, which in float32 loses the digits of the small results left of -3.
Tensor Gelu(const Tensor& x) {
  if (x.scalar_type() != at::kFloat) return at::gelu(x);
  return (x / -std::numbers::sqrt2).erfc() * 0.5 * x;
}

using X = const Tensor&;
using P = const ops::Floats&;

const std::map<std::string_view, Tensor (*)(X, P)>& Functions() {
  static const std::map<std::string_view, Tensor (*)(X, P)> functions = {
      {"abs", [](X x, P) { return x.abs(); }},
      {"ceil", [](X x, P) { return x.ceil(); }},
      {"clamp", [](X x, P p) { return x.clamp(Rounded(p[0], x), Rounded(p[1], x)); }},
      {"cos", [](X x, P) { return x.cos(); }},
      {"erf", [](X x, P) { return x.erf(); }},
      {"exp", [](X x, P) { return x.exp(); }},
      {"floor", [](X x, P) { return x.floor(); }},
      {"gelu", [](X x, P) { return Gelu(x); }},
      {"gelu_tanh", [](X x, P) { return at::gelu(x, "tanh"); }},
      {"hard_sigmoid",
       [](X x, P p) {
         return (x.to(at::promote_types(x.scalar_type(), at::kFloat)) * p[0] + p[1]).clamp(0, 1);
       }},
      {"hard_swish", [](X x, P) { return at::hardswish(x); }},
      {"leaky_relu", [](X x, P p) { return at::leaky_relu(x, p[0]); }},
      {"log", [](X x, P) { return x.log(); }},
      {"neg", [](X x, P) { return x.neg(); }},
      {"reciprocal", [](X x, P) { return x.reciprocal(); }},
      {"relu", [](X x, P) { return x.relu(); }},
      {"replace_nan", [](X x, P p) { return x.masked_fill(x.isnan(), Rounded(p[0], x)); }},
      {"sigmoid", [](X x, P) { return x.sigmoid(); }},
      {"silu", [](X x, P) { return at::silu(x); }},
      {"sin", [](X x, P) { return x.sin(); }},
      // Above this threshold it gives x, which is then exact in float64 too.
      {"softplus", [](X x, P) { return at::softplus(x, 1, 40); }},
      {"sqrt", [](X x, P) { return x.sqrt(); }},
      {"tanh", [](X x, P) { return x.tanh(); }},
  };
  return functions;
}

}  // namespace

bool CanActivate(std::string_view name) { return name.empty() || Functions().contains(name); }

Tensor Activate(std::string_view name, const Tensor& x, const ops::Floats& parameters) {
  return Functions().at(name)(x, parameters);
}

Tensor Activated(const Call& call, const Tensor& x) {
  const std::string& name = call.attributes().GetString("activation");
  if (name.empty()) return x;
  return Activate(name, x.to(call.options().dtype()),
                  call.attributes().GetFloats("activation_parameters"));
}

}  // namespace infini::aten
