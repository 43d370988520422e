#include <cmath>

#include "infini/ops/bad_data.h"
#include "infini/ops/schemas/elementwise.h"
#include "kernels/torch/aten/activation.h"
#include "kernels/torch/aten/table.h"

namespace infini::aten {
namespace {

// These write straight into the output.
#define INFINI_INTO_OUTPUT(function, ...)        \
  [](const Call& c) {                            \
    Tensor out = c.out();                        \
    return at::function##_out(out, __VA_ARGS__); \
  }
#define INFINI_OF_ONE(function) INFINI_INTO_OUTPUT(function, c[0])
#define INFINI_OF_TWO(function) INFINI_INTO_OUTPUT(function, c[0], c[1])
#define INFINI_ACTIVATION(name) \
  [](const Call& c) { return Activate(#name, c[0], ops::UnaryParameters(c.attributes())); }

Tensor Clamp(const Call& c) {
  const ops::DataType dtype = c.problem().output().dtype;
  const ops::Floats bounds = ops::UnaryParameters(c.attributes());
  if (IsFloat(dtype)) return Activate("clamp", c[0], bounds);
  const IntegerRange range(dtype);
  return c[0].clamp(range.Saturated(bounds[0]), range.Saturated(bounds[1]));
}

// ATen leaves a float beyond an integer type's range undefined.
Tensor Cast(const Call& c) {
  const ops::DataType to = c.problem().output().dtype;
  if (!IsFloat(c.problem().input(0).dtype) || !IsInteger(to)) return c[0];
  const IntegerRange range(to);
  const Tensor x = c.Wide(0);
  return x.to(c.options().dtype())
      .masked_fill(x.isnan(), 0)
      .masked_fill(x <= static_cast<double>(range.lowest), range.lowest)
      .masked_fill(x >= static_cast<double>(range.highest), range.highest);
}

// ATen's casts to a 16-bit float go through float32, which rounds some numbers twice.
const char* RoundsTwice(const ops::Signature& signature) {
  const bool is_wide = BitsOf(signature.inputs[0].value().dtype) >= 32 &&
                       signature.inputs[0].value().dtype != ops::DataType::kFloat32;
  return is_wide && IsHalf(signature.outputs[0].dtype) ? "would round twice" : nullptr;
}

// For integers it reports 0, and turns -1 into 1, since the lowest number over -1 traps.
Tensor SafeDivisor(const Tensor& divisor) {
  if (divisor.is_floating_point()) return divisor;
  if ((divisor == 0).any().item<bool>()) ops::RefuseZeroDivisor();
  return divisor.is_signed() ? divisor.masked_fill(divisor == -1, 1) : divisor;
}

// ATen leaves a zero with the sign of the dividend.
Tensor Remainder(const Call& c) {
  const Tensor rest = c[0].remainder(SafeDivisor(c[1]));
  return rest.is_floating_point() ? rest.copysign(c[1]) : rest;
}

Tensor Divide(const Call& c) {
  if (c[0].is_floating_point()) return c[0] / c[1];
  const Tensor quotient = c[0].div(SafeDivisor(c[1]), "trunc");
  return quotient.is_signed() ? at::where(c[1] == -1, -quotient, quotient) : quotient;
}

// A large integer exponent loses its parity as a float.
Tensor Power(const Call& c) {
  const Tensor base = c.Wide(0);
  if (c[schema::Pow::kExponent].is_floating_point())
    return base.pow(c.Wide(schema::Pow::kExponent));
  const Tensor magnitude = base.abs().pow(c[schema::Pow::kExponent]);
  return at::where(c[schema::Pow::kExponent].bitwise_and(1).ne(0), magnitude.copysign(base),
                   magnitude);
}

const char* NeedsFloatBase(const ops::Signature& signature) {
  return IsFloat(signature.outputs[0].dtype) ? nullptr : "needs a floating-point base";
}

Tensor AddScaled(const Call& c) {
  const double alpha = c.attributes().GetFloat("alpha");
  if (c[0].is_floating_point()) return at::add(c.Wide(0), c.Wide(1), alpha);
  return c[0].to(at::kLong) + c[1].to(at::kLong) * static_cast<int64_t>(alpha);
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it counts the lambdas as called.
const Table kElementwiseRows = {
    {"abs", INFINI_OF_ONE(abs)},
    {"acos", INFINI_OF_ONE(acos)},
    {"acosh", INFINI_OF_ONE(acosh)},
    {"asin", INFINI_OF_ONE(asin)},
    {"asinh", INFINI_OF_ONE(asinh)},
    {"atan", INFINI_OF_ONE(atan)},
    {"atanh", INFINI_OF_ONE(atanh)},
    {"ceil", INFINI_OF_ONE(ceil)},
    {"cos", INFINI_OF_ONE(cos)},
    {"cosh", INFINI_OF_ONE(cosh)},
    {"erf", INFINI_OF_ONE(erf)},
    {"exp", INFINI_OF_ONE(exp)},
    {"expm1", INFINI_OF_ONE(expm1)},
    {"floor", INFINI_OF_ONE(floor)},
    {"hard_swish", INFINI_OF_ONE(hardswish)},
    {"log", INFINI_OF_ONE(log)},
    {"log1p", INFINI_OF_ONE(log1p)},
    {"logical_not", INFINI_OF_ONE(logical_not)},
    {"neg", INFINI_OF_ONE(neg)},
    {"reciprocal", INFINI_OF_ONE(reciprocal)},
    {"round", INFINI_OF_ONE(round)},
    {"sigmoid", INFINI_OF_ONE(sigmoid)},
    {"silu", INFINI_OF_ONE(silu)},
    {"sin", INFINI_OF_ONE(sin)},
    {"sinh", INFINI_OF_ONE(sinh)},
    {"sqrt", INFINI_OF_ONE(sqrt)},
    {"tan", INFINI_OF_ONE(tan)},
    {"tanh", INFINI_OF_ONE(tanh)},

    {"gelu", INFINI_ACTIVATION(gelu)},
    {"gelu_tanh", INFINI_ACTIVATION(gelu_tanh)},
    {"hard_sigmoid", INFINI_ACTIVATION(hard_sigmoid)},
    {"leaky_relu", INFINI_ACTIVATION(leaky_relu)},
    {"relu", INFINI_ACTIVATION(relu)},
    {"replace_nan", INFINI_ACTIVATION(replace_nan)},
    {"softplus", INFINI_ACTIVATION(softplus)},
    {"cast", Cast, RoundsTwice},
    {"clamp", Clamp},
    {"is_nan", [](const Call& c) { return c[0].isnan(); }},

    {"add", INFINI_OF_TWO(add)},
    {"bitwise_and", INFINI_OF_TWO(bitwise_and)},
    {"bitwise_or", INFINI_OF_TWO(bitwise_or)},
    {"bitwise_xor", INFINI_OF_TWO(bitwise_xor)},
    {"equal", INFINI_OF_TWO(eq)},
    {"less", INFINI_OF_TWO(lt)},
    {"less_equal", INFINI_OF_TWO(le)},
    {"logical_and", INFINI_OF_TWO(logical_and)},
    {"logical_or", INFINI_OF_TWO(logical_or)},
    {"logical_xor", INFINI_OF_TWO(logical_xor)},
    {"maximum", INFINI_OF_TWO(maximum)},
    {"minimum", INFINI_OF_TWO(minimum)},
    {"mul", INFINI_OF_TWO(mul)},
    {"shift_left", INFINI_OF_TWO(bitwise_left_shift)},
    {"shift_right", INFINI_OF_TWO(bitwise_right_shift)},
    {"sub", INFINI_OF_TWO(sub)},
    {"add_scaled", AddScaled},
    {"div", Divide},
    {"fmod", [](const Call& c) { return c[0].fmod(SafeDivisor(c[1])); }},
    {"pow", Power, NeedsFloatBase},
    {"remainder", Remainder},
    {"swiglu", [](const Call& c) { return c.Wide(0) * at::silu(c.Wide(1)); }},

    {"clamp_between", [](const Call& c) { return c[0].maximum(c[1]).minimum(c[2]); }},
    {"multiply_add", [](const Call& c) { return Activated(c, c[0] * c[1] + c[2]); }},
    {"where", INFINI_INTO_OUTPUT(where, c[0], c[1], c[2])},
};

}  // namespace
}  // namespace infini::aten
