// Functions of one element.
#include <cmath>
#include <limits>
#include <numbers>

#include "infini/ops/program.h"
#include "infini/ops/schemas/elementwise.h"
#include "ops/builtin.h"
#include "ops/elementwise/activation.h"
#include "ops/elementwise/special_functions.h"
#include "ops/host/map.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Unary {
  const char* name;
  const char* formula;
  // `p` holds the attributes' values, in order.
  double (*of_float)(double x, const Floats& p);
  Attributes attributes = {};
  // The same from plainer operators, for x of any type but the 16-bit floats.
  Expression (*decomposed)(Expression x, const Floats& p) = nullptr;
  // Set if the operator also takes signed integers.
  int64_t (*of_integer)(int64_t x) = nullptr;
  // Set if it also takes unsigned integers, and leaves them as they are.
  bool keeps_unsigned = false;
};

double Clamp(double x, double low, double high) { return Minimum(Maximum(x, low), high); }

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// What gelu_tanh takes the tanh of, for a number or an Expression.
template <typename T>
T TanhArgument(T x) {
  return (x + x * 0.044715 * x * x) * std::sqrt(2 / std::numbers::pi);
}

int64_t Negate(int64_t x) { return Subtract<int64_t>(0, x); }

// The build reads the names from here, and makes a C++ class for each.
// NOLINTNEXTLINE(readability-function-size): it is a table.
const std::vector<Unary>& UnaryTable() {
  using P = const Floats&;
  using E = Expression;
  static const std::vector<Unary> table = {
      {"abs",
       "|x|",
       [](double x, P) { return std::abs(x); },
       {},
       nullptr,
       [](int64_t x) { return x < 0 ? Negate(x) : x; },
       true},
      {"ceil", "ceil(x)", [](double x, P) { return std::ceil(x); }},
      {"clamp",
       "min(max(x, min), max)",
       [](double x, P p) { return Clamp(x, p[0], p[1]); },
       {{"min", -kInfinity}, {"max", kInfinity}},
       [](E x, P p) { return x.With("maximum", {x.Like(p[0])}).With("minimum", {x.Like(p[1])}); }},
      {"cos", "cos(x)", [](double x, P) { return std::cos(x); }},
      {"erf", "erf(x)", [](double x, P) { return std::erf(x); }},
      {"exp", "exp(x)", [](double x, P) { return std::exp(x); }},
      {"floor", "floor(x)", [](double x, P) { return std::floor(x); }},
      {"gelu",
       "x * (1 + erf(x / sqrt(2))) / 2",
       [](double x, P) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); },
       {},
       [](E x, P) { return x * 0.5 * ((x * (1 / std::numbers::sqrt2)).Apply("erf") + 1); }},
      {"gelu_tanh",
       "GELU in its tanh approximation",
       [](double x, P) { return 0.5 * x * (1 + std::tanh(TanhArgument(x))); },
       {},
       [](E x, P) { return x * 0.5 * (TanhArgument(x).Apply("tanh") + 1); }},
      {"hard_sigmoid",
       "clamp(alpha * x + beta, 0, 1)",
       [](double x, P p) { return Clamp(p[0] * x + p[1], 0, 1); },
       {{"alpha", 1.0 / 6}, {"beta", 0.5}},
       [](E x, P p) { return (x * p[0] + p[1]).Apply("clamp", {{"min", 0.0}, {"max", 1.0}}); }},
      {"hard_swish",
       "x * clamp(x / 6 + 0.5, 0, 1)",
       [](double x, P) { return x * Clamp(x / 6 + 0.5, 0, 1); },
       {},
       [](E x, P) { return x * x.Apply("hard_sigmoid"); }},
      {"leaky_relu",
       "x if x >= 0, else alpha * x",
       [](double x, P p) { return x < 0 ? p[0] * x : x; },
       {{"alpha", 0.01}},
       [](E x, P p) { return (x < x.Like(0)).With("where", {x * p[0], x}); }},
      {"log", "log(x)", [](double x, P) { return std::log(x); }},
      {"neg", "-x", [](double x, P) { return -x; }, {}, nullptr, Negate},
      {"reciprocal", "1 / x", [](double x, P) { return 1 / x; }},
      {"relu",
       "max(x, 0)",
       [](double x, P) { return x < 0 ? 0 : x; },  // -0 stays, as in PyTorch.
       {},
       [](E x, P) { return x.Like(0).With("maximum", {x}); },
       [](int64_t x) { return Maximum<int64_t>(x, 0); },
       true},
      {"replace_nan",
       "value if x is NaN, else x",
       [](double x, P p) { return std::isnan(x) ? p[0] : x; },
       {{"value", 0.0}},
       [](E x, P p) { return x.Apply("is_nan").With("where", {x.Like(p[0]), x}); }},
      {"sigmoid",
       "1 / (1 + exp(-x))",
       [](double x, P) { return Sigmoid(x); },
       {},
       [](E x, P) { return x.Like(1) / ((x * -1).Apply("exp") + 1); }},
      {"silu",
       "x * sigmoid(x)",
       [](double x, P) { return x * Sigmoid(x); },
       {},
       [](E x, P) { return x * x.Apply("sigmoid"); }},
      {"sin", "sin(x)", [](double x, P) { return std::sin(x); }},
      {"softplus",
       "log(1 + exp(x))",
       [](double x, P) { return Maximum(x, 0.0) + std::log1p(std::exp(-std::abs(x))); },
       {},
       [](E x, P) { return x.Apply("relu") + (x.Apply("abs") * -1).Apply("exp").Apply("log1p"); }},
      {"sqrt", "sqrt(x)", [](double x, P) { return std::sqrt(x); }},
      {"tanh", "tanh(x)", [](double x, P) { return std::tanh(x); }},
  };
  return table;
}

// These serve only the engine and the C API.
const std::vector<Unary>& InternalUnaryTable() {
  using P = const Floats&;
  static const std::vector<Unary> table = {
      {"acos", "acos(x)", [](double x, P) { return std::acos(x); }},
      {"acosh", "acosh(x)", [](double x, P) { return std::acosh(x); }},
      {"asin", "asin(x)", [](double x, P) { return std::asin(x); }},
      {"asinh", "asinh(x)", [](double x, P) { return std::asinh(x); }},
      {"atan", "atan(x)", [](double x, P) { return std::atan(x); }},
      {"atanh", "atanh(x)", [](double x, P) { return std::atanh(x); }},
      {"cosh", "cosh(x)", [](double x, P) { return std::cosh(x); }},
      {"digamma", "the derivative of log(gamma(x))", [](double x, P) { return Digamma(x); }},
      {"erfc", "1 - erf(x)", [](double x, P) { return std::erfc(x); }},
      {"erfinv", "the inverse of erf", [](double x, P) { return InverseErf(x); }},
      {"expm1", "exp(x) - 1", [](double x, P) { return std::expm1(x); }},
      {"log1p", "log(1 + x)", [](double x, P) { return std::log1p(x); }},
      {"round", "x rounded to nearest even", [](double x, P) { return std::nearbyint(x); }},
      {"sinh", "sinh(x)", [](double x, P) { return std::sinh(x); }},
      {"tan", "tan(x)", [](double x, P) { return std::tan(x); }},
  };
  return table;
}

const Unary& FindActivation(const std::string& name) {
  for (const Unary& unary : UnaryTable()) {
    if (name == unary.name) return unary;
  }
  Fail("unknown activation \"{}\"", name);
}

void UnaryType(const Unary& unary, Inference& inference) {
  const DataType dtype = inference.dtype(0);
  const bool takes_integer = IsSignedInteger(dtype) ? unary.of_integer != nullptr
                                                    : IsInteger(dtype) && unary.keeps_unsigned;
  if (dtype == DataType::kBool && unary.keeps_unsigned)
    RequireType(inference, 0, TypeClass::kNumber);
  if (!takes_integer) RequireType(inference, 0, TypeClass::kFloat);
  inference.output().dtype = dtype;
}

PreparedKernel PrepareUnary(const Unary& unary, const Problem& problem) {
  const DataType dtype = problem.output().dtype;
  if (IsSignedInteger(dtype)) return PrepareMap<int64_t, 1>(problem, unary.of_integer);
  if (IsInteger(dtype)) return PrepareMap<uint64_t, 1>(problem, std::identity{});
  return PrepareMap<double, 1>(
      problem, [function = unary.of_float, parameters = UnaryParameters(problem.attributes)](
                   double x) { return function(x, parameters); });
}

Definition::Decomposition DecompositionOf(const Unary& unary) {
  if (unary.decomposed == nullptr) return nullptr;
  return [&unary](const Expressions& inputs, const Attributes& attributes) -> Expressions {
    const Expression x = inputs[schema::Unary::kInput];
    return {unary.decomposed(x.Widened(), UnaryParameters(attributes)).Cast(x.dtype())};
  };
}

Definition DefinitionOf(const Unary& unary) {
  return {
      .name = unary.name,
      .summary = Format("{}, for each element x.", unary.formula),
      .inputs = schema::Unary::Inputs(),
      .attributes = unary.attributes,
      .type_rule = [&unary](Inference& inference) { UnaryType(unary, inference); },
      .shape_rule = BroadcastShape,
      .reference = [&unary](const Problem& problem) { return PrepareUnary(unary, problem); },
      .decomposition = DecompositionOf(unary),
      .in_place_inputs = {0},
      .is_elementwise = true,
  };
}

void AlsoClampIntegers(Definition& clamp) {
  clamp.type_rule = [](Inference& inference) {
    UniformType(TypeClass::kNumber)(inference);
    for (const Attribute& bound : inference.attributes) {
      const double value = std::get<double>(bound.value);
      if (IsFloat(inference.dtype(0)) || value == std::trunc(value)) continue;
      Fail(Error::Kind::kArgument, "{} must be a whole number for {}, but is {}", bound.name,
           NameOf(inference.dtype(0)), value);
    }
  };
  clamp.reference = [of_floats = clamp.reference](const Problem& problem) {
    const DataType dtype = problem.output().dtype;
    if (IsFloat(dtype)) return of_floats(problem);
    return WithWideType(dtype, [&]<typename Wide>(Wide) {
      // A bound beyond the type's range saturates.
      const auto low = RoundTo<Wide>(dtype, problem.attributes.GetFloat("min"));
      const auto high = RoundTo<Wide>(dtype, problem.attributes.GetFloat("max"));
      return PrepareMap<Wide, 1>(problem, [=](Wide x) { return Minimum(Maximum(x, low), high); });
    });
  };
}

}  // namespace

Floats UnaryParameters(const Attributes& attributes) {
  Floats parameters;
  for (const Attribute& attribute : attributes) {
    parameters.push_back(std::get<double>(attribute.value));
  }
  return parameters;
}

Attributes WithActivation(Attributes attributes) {
  attributes.Set({"activation", ""});
  attributes.Set({"activation_parameters", Floats{}});
  return attributes;
}

void CheckActivation(const Inference& inference) {
  const std::string& name = inference.attributes.GetString("activation");
  if (name.empty()) return;
  if (name == kProgramActivation && inference.attributes.Find("program") != nullptr) return;
  const size_t needed = UnaryParameters(FindActivation(name).attributes).size();
  const size_t given = inference.attributes.GetFloats("activation_parameters").size();
  if (given != needed) Fail("activation {} takes {} parameters, but got {}", name, needed, given);
  const DataType dtype = inference.outputs[0].dtype;
  if (!IsFloat(dtype)) Fail("an activation needs a floating-point type, but got {}", NameOf(dtype));
}

std::function<double(double)> ReferenceActivation(const Problem& problem) {
  const std::string& name = problem.attributes.GetString("activation");
  if (name.empty()) return std::identity{};
  return [function = FindActivation(name).of_float, dtype = problem.output().dtype,
          parameters = problem.attributes.GetFloats("activation_parameters")](double x) {
    return function(RoundTo(dtype, x), parameters);
  };
}

Expression ApplyActivation(const Expression& x, const Attributes& attributes) {
  const std::string& name = attributes.GetString("activation");
  if (name.empty()) return x;
  Attributes own;
  auto parameter = attributes.GetFloats("activation_parameters").begin();
  for (const Attribute& declared : FindActivation(name).attributes) {
    own.Set({declared.name, *parameter++});
  }
  return x.Apply(name, own);
}

void DefineUnaryOperators(Definitions& definitions) {
  for (const Unary& unary : UnaryTable()) {
    definitions.push_back(DefinitionOf(unary));
    definitions.back().is_activation = true;
    if (definitions.back().name == "clamp") AlsoClampIntegers(definitions.back());
  }
  for (const Unary& unary : InternalUnaryTable()) {
    definitions.push_back(DefinitionOf(unary));
    definitions.back().is_internal = true;
  }
  definitions.push_back({
      .name = "is_nan",
      .summary = "Whether each element is NaN.",
      .inputs = schema::Unary::Inputs(),
      .type_rule = PredicateType(TypeClass::kFloat),
      .shape_rule = BroadcastShape,
      .reference = MapReference<1>([](auto x) { return std::isnan(x); }),
      .is_elementwise = true,
  });
  definitions.push_back({
      .name = "logical_not",
      .summary = "The opposite of each bool element.",
      .inputs = schema::Unary::Inputs(),
      .type_rule = PredicateType(TypeClass::kBool),
      .shape_rule = BroadcastShape,
      .reference = MapReference<1>([](auto x) { return x == 0; }),
      .in_place_inputs = {0},
      .is_elementwise = true,
  });
}

}  // namespace infini::ops
