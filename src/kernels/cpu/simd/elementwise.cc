// Elementwise arithmetic and activations in float32.
#include "kernels/cpu/simd/maps.h"
#include "kernels/cpu/simd/math.h"

namespace infini::cpu::INFINI_ISA {
namespace {

INFINI_INLINE Vector Abs(Vector x) { return hn::Abs(x); }
INFINI_INLINE Vector Neg(Vector x) { return hn::Neg(x); }
INFINI_INLINE Vector Sqrt(Vector x) { return hn::Sqrt(x); }
INFINI_INLINE Vector Reciprocal(Vector x) { return hn::Div(Splat(1.0F), x); }
INFINI_INLINE Vector Relu(Vector x) { return AtLeast(x, Zeros()); }
INFINI_INLINE Vector Silu(Vector x) { return hn::Mul(x, Sigmoid(x)); }

// A zero that equals a bound takes the bound's sign. Neither bound may be NaN.
INFINI_INLINE Vector ClampExactly(Vector x, float low, float high) {
  return hn::IfThenElse(hn::Eq(x, x), AtMost(Splat(high), AtLeast(Splat(low), x)), x);
}

INFINI_INLINE Vector HardSigmoid(Vector x, float alpha, float beta) {
  return Clamp(hn::MulAdd(x, Splat(alpha), Splat(beta)), 0.0F, 1.0F);
}

INFINI_INLINE Vector HardSwish(Vector x) { return hn::Mul(x, HardSigmoid(x, 1.0F / 6, 0.5F)); }

INFINI_INLINE Vector LeakyRelu(Vector x, float alpha) {
  return hn::IfThenElse(hn::Lt(x, Zeros()), hn::Mul(x, Splat(alpha)), x);
}

INFINI_INLINE Vector ReplaceNan(Vector x, float value) {
  return hn::IfThenElse(hn::Eq(x, x), x, Splat(value));
}

INFINI_INLINE Vector Add(Vector a, Vector b) { return hn::Add(a, b); }
INFINI_INLINE Vector Sub(Vector a, Vector b) { return hn::Sub(a, b); }
INFINI_INLINE Vector Mul(Vector a, Vector b) { return hn::Mul(a, b); }
INFINI_INLINE Vector Div(Vector a, Vector b) { return hn::Div(a, b); }
INFINI_INLINE Vector Swiglu(Vector x, Vector gate) { return hn::Mul(x, Silu(gate)); }

INFINI_INLINE Vector AddScaled(Vector a, Vector b, float alpha) {
  return hn::MulAdd(b, Splat(alpha), a);
}

INFINI_INLINE Vector MultiplyAdd(Vector x, Vector scale, Vector shift, float low, float high) {
  return Clamp(hn::Add(hn::Mul(x, scale), shift), low, high);
}

// These are so cheap that a pass to widen 16-bit floats would show.
template <typename T>
constexpr void EnterSums(MapTable& table) {
  Enter<T>(table, "add", MapVectors<Add, 2, 0, T>);
  Enter<T>(table, "mul", MapVectors<Mul, 2, 0, T>);
}

constexpr MapTable Float32Maps() {
  MapTable table{};
  const auto enter = [&](const char* op, MapKernel kernel) { Enter<float>(table, op, kernel); };
  enter("abs", MapVectors<Abs>);
  enter("acos", MapVectors<Acos>);
  enter("add_scaled", MapVectors<AddScaled, 2, 1>);
  enter("clamp", MapVectors<ClampExactly, 1, 2>);
  enter("cos", MapVectors<Sine<true>>);
  enter("cosh", MapVectors<Cosh>);
  enter("div", MapVectors<Div, 2>);
  enter("erf", MapVectors<Erf>);
  enter("exp", MapVectors<Exp>);
  enter("expm1", MapVectors<Expm1>);
  enter("gelu", MapVectors<Gelu>);
  enter("gelu_tanh", MapVectors<GeluTanh>);
  enter("hard_sigmoid", MapVectors<HardSigmoid, 1, 2>);
  enter("hard_swish", MapVectors<HardSwish>);
  enter("leaky_relu", MapVectors<LeakyRelu, 1, 1>);
  enter("log", MapVectors<Log>);
  enter("log1p", MapVectors<Log1p>);
  enter("maximum", MapVectors<Maximum, 2>);
  enter("minimum", MapVectors<Minimum, 2>);
  // Its parameters are the bounds of the result.
  enter("multiply_add", MapVectors<MultiplyAdd, 3, 2>);
  enter("neg", MapVectors<Neg>);
  enter("pow", MapVectors<Pow, 2>);
  enter("reciprocal", MapVectors<Reciprocal>);
  enter("relu", MapVectors<Relu>);
  enter("replace_nan", MapVectors<ReplaceNan, 1, 1>);
  enter("sigmoid", MapVectors<Sigmoid>);
  enter("silu", MapVectors<Silu>);
  enter("sin", MapVectors<Sine<false>>);
  enter("sinh", MapVectors<Sinh>);
  enter("softplus", MapVectors<Softplus>);
  enter("sqrt", MapVectors<Sqrt>);
  enter("sub", MapVectors<Sub, 2>);
  enter("swiglu", MapVectors<Swiglu, 2>);
  enter("tan", MapVectors<Tan>);
  enter("tanh", MapVectors<Tanh>);
  EnterSums<float>(table);
  EnterSums<F16>(table);
  EnterSums<BF16>(table);
  return table;
}

}  // namespace

constinit const MapTable kFloat32Maps = Float32Maps();

}  // namespace infini::cpu::INFINI_ISA
