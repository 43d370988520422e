// Functions of two elements, with NumPy broadcasting.
#include <cmath>
#include <type_traits>

#include "infini/ops/schemas/elementwise.h"
#include "ops/builtin.h"
#include "ops/host/map.h"
#include "ops/rules.h"

namespace infini::ops {
namespace {

using Symbolic = std::optional<Dim> (*)(const Dim& a, const Dim& b);

// Integers round toward zero.
template <typename Wide>
Wide Divide(Wide a, Wide b) {
  if constexpr (std::is_integral_v<Wide>) {
    if (b == 0) RefuseZeroDivisor();
    if (std::is_signed_v<Wide> && b == static_cast<Wide>(-1)) return Subtract<Wide>(0, a);
  }
  return a / b;
}

// With the sign of `a`.
template <typename Wide>
Wide TruncatedRemainder(Wide a, Wide b) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return std::fmod(a, b);
  } else {
    return Subtract(a, Multiply(Divide(a, b), b));
  }
}

// With the sign of `b`.
template <typename Wide>
Wide FlooredRemainder(Wide a, Wide b) {
  const Wide rest = TruncatedRemainder(a, b);
  if constexpr (std::is_floating_point_v<Wide>) {
    if (rest == 0) return std::copysign(rest, b);
  }
  return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
}

template <typename Wide>
Wide Power(Wide base, Wide exponent) {
  if constexpr (std::is_floating_point_v<Wide>) {
    return std::pow(base, exponent);
  } else {
    if constexpr (std::is_signed_v<Wide>) {
      if (exponent < 0) base = Divide<Wide>(1, base);
      if (exponent < 0) exponent = 2 - exponent % 2;  // Only the parity matters now.
    }
    Wide result = 1;
    for (; exponent > 0; exponent /= 2, base = Multiply(base, base)) {
      if (exponent % 2 == 1) result = Multiply(result, base);
    }
    return result;
  }
}

std::optional<Dim> SymbolicDivide(const Dim& a, const Dim& b) {
  if (!b.is_number() || b.number() <= 0 || !a.IsNonNegative()) return std::nullopt;
  return a.FloorDivide(b.number());
}

std::optional<Dim> SymbolicEqual(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  if (a.Differs(b)) return 0;
  return std::nullopt;
}

template <typename Function>
Definition Binary(const char* name, const char* formula, const Definition::Rule& type_rule,
                  Function function, Symbolic symbolic = nullptr) {
  return {
      .name = name,
      .summary = Format("{}, with broadcasting.", formula),
      .inputs = schema::Binary::Inputs(),
      .type_rule = type_rule,
      .shape_rule =
          [symbolic](Inference& inference) {
            BroadcastShape(inference);
            // Narrower integers wrap sooner than a Dim does.
            if (symbolic == nullptr || inference.dtype(0) != DataType::kInt64) return;
            FollowValues(inference, [&](const Dims& x) { return symbolic(x[0], x[1]); });
          },
      .reference = MapReference<2>(function),
      .in_place_inputs = {0, 1},
      .is_elementwise = true,
  };
}

Definition Pow() {
  return {
      .name = schema::Pow::kName,
      .summary = "input ** exponent, with broadcasting. The exponent may have another type.",
      .inputs = schema::Pow::Inputs(),
      .type_rule =
          [](Inference& inference) {
            RequireType(inference, 0, TypeClass::kNumber);
            RequireType(inference, schema::Pow::kExponent, TypeClass::kNumber);
            inference.output().dtype = inference.dtype(0);
          },
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            const size_t widest = IsFloat(problem.input(schema::Pow::kExponent).dtype) ? 1 : 0;
            return MapReference<2>([](auto a, auto b) { return Power(a, b); }, widest)(problem);
          },
      .in_place_inputs = {0, 1},
      .is_elementwise = true,
  };
}

Expressions DecomposeAddScaled(const Expressions& inputs, const Attributes& attributes) {
  const Expression x = inputs[schema::Binary::kInput];
  const Expression other = inputs[schema::Binary::kOther].Widened();
  // By way of int64, from which a factor that does not fit wraps around.
  const DataType type = IsFloat(x.dtype()) ? other.dtype() : DataType::kInt64;
  const Expression alpha = x.Scalar(type, attributes.GetFloat("alpha")).Cast(other.dtype());
  return {(x.Widened() + other * alpha).Cast(x.dtype())};
}

Definition AddScaled() {
  return {
      .name = "add_scaled",
      .summary = "input + alpha * other, with broadcasting. For integers, alpha must be whole.",
      .inputs = schema::Binary::Inputs(),
      .attributes = {{"alpha", 1.0}},
      .type_rule =
          [](Inference& inference) {
            UniformType(TypeClass::kNumber)(inference);
            RequireFactor(inference, "alpha");
          },
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            const double alpha = problem.attributes.GetFloat("alpha");
            return MapReference<2>([alpha]<typename Wide>(Wide a, Wide b) {
              return Add(a, Multiply(AsFactor<Wide>(alpha), b));
            })(problem);
          },
      .decomposition = DecomposeAddScaled,
      .in_place_inputs = {0, 1},
      .is_internal = true,
      .is_elementwise = true,
  };
}

Definition Bitwise(const char* name, const char* formula,
                   uint64_t (*function)(uint64_t, uint64_t)) {
  return {
      .name = name,
      .summary = Format("{}, with broadcasting.", formula),
      .inputs = schema::Binary::Inputs(),
      .type_rule = UniformType(TypeClass::kInteger),
      .shape_rule = BroadcastShape,
      .reference =
          [=](const Problem& problem) { return PrepareMap<uint64_t, 2>(problem, function); },
      .is_elementwise = true,
  };
}

void DefineInternalBinaryOperators(Definitions& definitions) {
  using U = uint64_t;
  const Definition::Rule numbers = UniformType(TypeClass::kNumber);
  for (Definition definition : {
           Binary("fmod", "The remainder with the sign of input", numbers,
                  [](auto a, auto b) { return TruncatedRemainder(a, b); }),
           Binary("remainder", "The remainder with the sign of other", numbers,
                  [](auto a, auto b) { return FlooredRemainder(a, b); }),
           Bitwise("bitwise_and", "input & other", [](U a, U b) { return a & b; }),
           Bitwise("bitwise_or", "input | other", [](U a, U b) { return a | b; }),
           Bitwise("bitwise_xor", "input ^ other", [](U a, U b) { return a ^ b; }),
           Bitwise("shift_left", "input << other", [](U a, U b) { return b < 64 ? a << b : 0; }),
           Bitwise("shift_right", "input >> other where input is not negative",
                   [](U a, U b) { return b < 64 ? a >> b : 0; }),
       }) {
    definition.is_internal = true;
    definitions.push_back(std::move(definition));
  }
}

Expressions DecomposeSwiglu(const Expressions& inputs, const Attributes& /*attributes*/) {
  const Expression x = inputs[schema::Swiglu::kInput];
  return {(x.Widened() * inputs[schema::Swiglu::kGate].Widened().Apply("silu")).Cast(x.dtype())};
}

Definition Swiglu() {
  return {
      .name = schema::Swiglu::kName,
      .summary = "input * silu(gate), with broadcasting.",
      .inputs = schema::Swiglu::Inputs(),
      .type_rule = UniformType(TypeClass::kFloat),
      .shape_rule = BroadcastShape,
      .reference =
          [](const Problem& problem) {
            return PrepareMap<double, 2>(
                problem, [](double x, double gate) { return x * (gate / (1 + std::exp(-gate))); });
          },
      .decomposition = DecomposeSwiglu,
      .in_place_inputs = {0, 1},
      .is_elementwise = true,
  };
}

}  // namespace

void DefineBinaryOperators(Definitions& definitions) {
  using D = const Dim&;
  using Result = std::optional<Dim>;
  const Definition::Rule any = UniformType(TypeClass::kAny);
  const Definition::Rule numbers = UniformType(TypeClass::kNumber);
  const Definition::Rule ordering = PredicateType(TypeClass::kNumber);
  const Definition::Rule logic = PredicateType(TypeClass::kBool);
  const auto define = [&](const auto&... arguments) {
    definitions.push_back(Binary(arguments...));
  };

  // On bool, a sum or a maximum is "or", and a product or a minimum is "and".
  define(
      "add", "input + other", any, [](auto a, auto b) { return Add(a, b); },
      [](D a, D b) { return Result(a + b); });
  define(
      "sub", "input - other", numbers, [](auto a, auto b) { return Subtract(a, b); },
      [](D a, D b) { return Result(a - b); });
  define(
      "mul", "input * other", any, [](auto a, auto b) { return Multiply(a, b); },
      [](D a, D b) { return Result(a * b); });
  define(
      "div", "input / other, rounded toward zero for integers", numbers,
      [](auto a, auto b) { return Divide(a, b); }, SymbolicDivide);
  define("maximum", "The larger of input and other", any,
         [](auto a, auto b) { return Maximum(a, b); });
  define("minimum", "The smaller of input and other", any,
         [](auto a, auto b) { return Minimum(a, b); });
  define("equal", "input == other", PredicateType(TypeClass::kAny), std::equal_to{}, SymbolicEqual);
  define("less", "input < other", ordering, std::less{});
  define("less_equal", "input <= other", ordering, std::less_equal{});
  define("logical_and", "input and other", logic, [](auto a, auto b) { return a != 0 && b != 0; });
  define("logical_or", "input or other", logic, [](auto a, auto b) { return a != 0 || b != 0; });
  define("logical_xor", "input != other for bool", logic, std::not_equal_to{});
  definitions.push_back(Pow());
  definitions.push_back(AddScaled());
  definitions.push_back(Swiglu());
  DefineInternalBinaryOperators(definitions);
}

}  // namespace infini::ops
