// Functions that treat each element alone.
#include <cmath>
#include <numbers>

#include "ops/compositions/composition.h"

namespace infini::ops::compositions {
namespace {

Expression Selu(const Expression& x) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  return Where(x.Like(0) < x, x, x.Apply("expm1") * kAlpha) * kScale;
}

Expression LogAddExp(const Expression& a, const Expression& b, double log_of_base) {
  // Two equal infinities have no difference.
  const Expression gap = Where(Equal(a, b), a.Like(0), Abs(a - b));
  return Max(a, b) + (gap * -log_of_base).Apply("softplus") * (1 / log_of_base);
}

// Through the remainder, since the rounded quotient may be a whole number where the true one is
// not.
Expression FloorDivide(const Expression& a, const Expression& b) {
  const Expression rest = a.With("fmod", {b});
  Expression quotient = (a - rest) / b;
  const Expression signs_differ = (rest < a.Like(0)).With("logical_xor", {b < a.Like(0)});
  const Expression is_inexact = Equal(rest, a.Like(0)).Apply("logical_not");
  quotient = Where(is_inexact.With("logical_and", {signs_differ}), quotient - a.Like(1), quotient);
  if (!IsFloat(a.dtype())) return quotient;
  return Where(Equal(b, a.Like(0)), a / b, quotient.Apply("round"));
}

// The sign is kept.
Expression ShiftRight(const Expression& a, const Expression& b) {
  if (a.dtype() == DataType::kUInt64) return a.With("shift_right", {b});
  const Expression wide = a.Cast(DataType::kInt64);
  const Expression sign = Where(wide < wide.Like(0), wide.Like(-1), wide.Like(0));
  const Expression shifted =
      wide.With("bitwise_xor", {sign}).With("shift_right", {b.Cast(DataType::kInt64)});
  return shifted.With("bitwise_xor", {sign}).Cast(a.dtype());
}

// In float64, and in two steps, so that no power of two overflows before the product does.
Expression Ldexp(const Expression& x, const Expression& exponent) {
  const Expression whole =
      exponent.Cast(DataType::kFloat64).Apply("clamp", {{"min", -2100.0}, {"max", 2046.0}});
  const Expression half = (whole * 0.5).Apply("floor");
  const Expression two = whole.Like(2);
  return x.Cast(DataType::kFloat64) * two.With("pow", {half}) * two.With("pow", {whole - half});
}

void Lerp(Composer& call) {
  const Expression start = call.Real("input");
  const Expression end = call.Real("end");
  const Expression weight =
      call.Has("weight") ? call.Real("weight") : start.Like(call.Float("scalar"));
  // From the nearer end, so that both ends are exact.
  const Expression span = end - start;
  call.WriteReal("out", Where(Abs(weight) < start.Like(0.5), start + weight * span,
                              end - span * (start.Like(1) - weight)));
}

void Prelu(Composer& call) {
  const Expression x = call.Real("input");
  Expression weight = call.Real("weight");
  const size_t rank = ShapeOf(x).size();
  if (CountOf(weight) == 1) {
    weight = Reshaped(weight, {});
  } else if (ShapeOf(weight).size() == 1 && rank > 2) {
    Sizes per_channel(rank - 1, 1);
    per_channel[0] = -1;
    weight = Reshaped(weight, per_channel);
  }
  call.WriteReal("out", Where(x < x.Like(0), x * weight, x));
}

void FillWith(Composer& call, double value) {
  const Operand& out = call.Output("out");
  call.Write("out", Expanded(call.Scalar(out.dtype, value), out.shape()));
}

void DeclareOfOneElement(Functions& functions) {
  for (const char* op : {"acos", "asin", "asinh", "atanh", "digamma", "erfc", "erfinv", "log1p",
                         "sinh", "tan", "fmod"}) {
    functions.push_back(FunctionOf(FindOperator(op)));
  }
  using X = const Expression&;
  const auto declare = [&](const char* name, Expression (*formula)(X)) {
    Declare(functions, name, "input, out out",
            [formula](Composer& call) { call.WriteReal("out", formula(call.Real("input"))); });
  };
  declare("log10", [](X x) { return x.Apply("log") * std::numbers::log10e; });
  declare("quick_gelu", [](X x) { return x * (x * 1.702).Apply("sigmoid"); });
  declare("relu6", [](X x) { return x.Apply("clamp", {{"min", 0.0}, {"max", 6.0}}); });
  declare("selu", Selu);
  declare("softsign", [](X x) { return x / (Abs(x) + 1); });
  declare("tanhshrink", [](X x) { return x - x.Apply("tanh"); });

  Declare(functions, "ones", "input?, out out", [](Composer& call) { FillWith(call, 1); });
  Declare(functions, "zeros", "input?, out out", [](Composer& call) { FillWith(call, 0); });
  Declare(functions, "scaled_softplus", "input, float beta, float threshold, out out",
          [](Composer& call) {
            call.WriteReal(
                "out", Softplus(call.Real("input"), call.Float("beta"), call.Float("threshold")));
          });
  Declare(functions, "mul_scalar", "input, float alpha=1, out out",
          [](Composer& call) { call.WriteReal("out", call.Real("input") * call.Float("alpha")); });
}

void DeclareOfTwoElements(Functions& functions) {
  using X = const Expression&;
  const auto declare = [&](const char* name, Expression (*formula)(X, X)) {
    Declare(functions, name, "input, other, out out", [formula](Composer& call) {
      const Expression input = call.Real("input");
      call.WriteReal("out", formula(input, call.Real("other")));
    });
  };
  declare("hypot", Hypot);
  declare("logaddexp", [](X a, X b) { return LogAddExp(a, b, 1); });
  declare("logaddexp2", [](X a, X b) { return LogAddExp(a, b, std::numbers::ln2); });
  declare("fmin",
          [](X a, X b) { return Where((a < b).With("logical_or", {b.Apply("is_nan")}), a, b); });

  Declare(functions, "floor_divide", "input, other, out out", [](Composer& call) {
    const Expression input = call.Input("input");
    call.Write("out", FloorDivide(input.Widened(), call.Input("other").Widened()), input.dtype());
  });
  Declare(functions, "bitwise_right_shift", "input, other, out out", [](Composer& call) {
    const Expression input = call.Input("input");
    const Expression other = call.Input("other");
    if (!IsInteger(input.dtype()) || other.dtype() != input.dtype()) {
      Fail(Error::Kind::kType, "input is {} and other is {}; they need one integer type",
           NameOf(input.dtype()), NameOf(other.dtype()));
    }
    call.Write("out", ShiftRight(input, other));
  });
  Declare(functions, "ldexp", "input, other, out out", [](Composer& call) {
    call.WriteReal("out", Ldexp(call.Real("input"), call.Input("other")));
  });
  Declare(functions, "float_power", "input, exponent?, float scalar, out out", [](Composer& call) {
    const Expression base = call.Real("input").Cast(DataType::kFloat64);
    const Expression exponent =
        call.Has("exponent") ? call.Input("exponent") : base.Like(call.Float("scalar"));
    const Expression power = base.With("pow", {exponent});
    if (call.Output("out").dtype == DataType::kFloat64) return call.Write("out", power);
    call.WriteReal("out", power);
  });
}

}  // namespace

void DeclarePointwise(Functions& functions) {
  DeclareOfOneElement(functions);
  DeclareOfTwoElements(functions);
  Declare(functions, "prelu", "input, weight, out out", Prelu);
  Declare(functions, "lerp", "input, end, weight?, float scalar, out out", Lerp);
  Declare(functions, "addcmul", "input, tensor1, tensor2, float value, out out",
          [](Composer& call) {
            const Expression input = call.Real("input");
            call.WriteReal(
                "out", input + call.Real("tensor1") * call.Float("value") * call.Real("tensor2"));
          });
}

}  // namespace infini::ops::compositions
