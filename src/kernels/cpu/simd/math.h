// Transcendental functions. Each polynomial is a series or a weighted minimax fit on the stated
// range, whose own error is below float32 rounding. NaN propagates, and infinities give the limits.
#pragma once

#include "kernels/cpu/simd/vector.h"

namespace infini::cpu::INFINI_ISA {

// In pairs of terms, which halves the chain of steps that wait for each other.
template <typename... Higher>
INFINI_INLINE Vector PairsOfTerms(Vector x, Vector square, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Splat(constant);
  } else {
    return [&](float linear, auto... rest) INFINI_INLINE_LAMBDA {
      const Vector pair = hn::MulAdd(Splat(linear), x, Splat(constant));
      if constexpr (sizeof...(rest) == 0) {
        return pair;
      } else {
        return hn::MulAdd(PairsOfTerms(x, square, rest...), square, pair);
      }
    }(higher...);
  }
}

// Coefficients start with the constant term, which is added last to round least.
template <typename... Higher>
INFINI_INLINE Vector Polynomial(Vector x, float constant, Higher... higher) {
  return hn::MulAdd(PairsOfTerms(x, hn::Mul(x, x), higher...), x, Splat(constant));
}

// Adding this rounds a small float to an integer, and leaves that integer in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

// 2^n for an integer n from -126 to 127, given as n + kRounder.
INFINI_INLINE Vector PowerOfTwo(Vector rounded) {
  const IntVector biased = hn::Add(hn::BitCast(IntTag{}, rounded), hn::Set(IntTag{}, 127));
  return hn::BitCast(kTag, hn::ShiftLeft<23>(biased));
}

// e^x / 2^n, where `rounded` is set to n + kRounder.
INFINI_INLINE Vector ExpFraction(Vector x, Vector& rounded) {
  rounded = hn::MulAdd(x, Splat(1.44269504F), Splat(kRounder));
  const Vector n = hn::Sub(rounded, Splat(kRounder));
  // ln 2 in two parts, the first so short that its product with n is exact.
  const Vector r = hn::MulAdd(n, Splat(2.12194440e-4F), hn::MulAdd(n, Splat(-0.693359375F), x));
  // |r| <= ln(2) / 2
  return Polynomial(r, 1.0F, 1.0F, 0.499999942F, 0.166664309F, 0.041668004F, 0.00837418472F,
                    0.00138436193F);
}

INFINI_INLINE Vector Exp(Vector x) {
  Vector rounded;
  const Vector fraction = ExpFraction(Clamp(x, -104.0F, 89.0F), rounded);
  const Vector n = hn::Sub(rounded, Splat(kRounder));
#if HWY_TARGET <= HWY_AVX3
  return Vector{_mm512_maskz_scalef_ps(0xffff, fraction.raw, n.raw)};
#else
  // Scaling in two halves reaches the subnormals and infinity.
  const Vector half = hn::MulAdd(n, Splat(0.5F), Splat(kRounder));
  const Vector rest = hn::Add(hn::Sub(rounded, half), Splat(kRounder));
  return hn::Mul(hn::Mul(fraction, PowerOfTwo(half)), PowerOfTwo(rest));
#endif
}

INFINI_INLINE Vector Expm1(Vector x) {
  // Taylor's series, for |x| < 1/2, where the subtraction would cancel.
  const Vector near_zero =
      hn::Mul(x, Polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720,
                            1.0F / 5040, 1.0F / 40320, 1.0F / 362880));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0.5F)), near_zero, hn::Sub(Exp(x), Splat(1.0F)));
}

INFINI_INLINE Vector Log1p(Vector x) {
  const Vector one = Splat(1.0F);
  const Vector infinity = Splat(__builtin_inff());
  const Vector sum = hn::Add(AtLeast(x, Splat(-1.0F)), one);
  // sum = 2^n * (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).
  const IntVector bits = hn::BitCast(IntTag{}, hn::Abs(sum));
  const IntVector exponent =
      hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(IntTag{}, Splat(0.707106781F))));
  const Vector n = hn::ConvertTo(kTag, exponent);
  const Vector mantissa = hn::BitCast(kTag, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  // Near 0, f is x itself. Elsewhere, what the sum rounded off is added to first order.
  const auto is_near_zero = hn::Eq(n, Zeros());
  const Vector f = hn::IfThenElse(is_near_zero, x, hn::Sub(mantissa, one));
  const Vector lost = hn::IfThenZeroElse(is_near_zero, hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum));
  // log(1 + f) is 2 atanh(s), by Taylor's series, in which 2s is f - fs.
  const Vector s = hn::Div(f, hn::Add(f, Splat(2.0F)));
  const Vector square = hn::Mul(s, s);
  const Vector higher = Polynomial(square, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
  const Vector of_mantissa = hn::Add(f, hn::MulAdd(s, hn::MulSub(square, higher, f), lost));
  const Vector finite = hn::CopySign(hn::MulAdd(n, Splat(0.693147181F), of_mantissa), x);

  const Vector at_most_pole =
      hn::IfThenElse(hn::Eq(x, Splat(-1.0F)), hn::Neg(infinity), Splat(__builtin_nanf("")));
  return hn::IfThenElse(hn::Gt(x, Splat(-1.0F)), hn::IfThenElse(hn::Lt(x, infinity), finite, x),
                        at_most_pole);
}

// fraction * 2^n, given n + kRounder, for a result that is a normal float.
INFINI_INLINE Vector Scaled(Vector fraction, Vector rounded) {
#if HWY_TARGET <= HWY_AVX3
  return Vector{
      _mm512_maskz_scalef_ps(0xffff, fraction.raw, hn::Sub(rounded, Splat(kRounder)).raw)};
#else
  return hn::Mul(fraction, PowerOfTwo(rounded));
#endif
}

// For x <= 0. A result too small to be a normal float is 0.
INFINI_INLINE Vector ExpOfNegative(Vector x) {
  const Vector lowest = Splat(-87.0F);
  Vector rounded;
  const Vector fraction = ExpFraction(AtLeast(x, lowest), rounded);
#if HWY_TARGET <= HWY_AVX3
  const __mmask16 is_kept = _mm512_cmp_ps_mask(x.raw, lowest.raw, _CMP_NLT_UQ);
  return Vector{
      _mm512_maskz_scalef_ps(is_kept, fraction.raw, hn::Sub(rounded, Splat(kRounder)).raw)};
#else
  return hn::IfThenZeroElse(hn::Lt(x, lowest), Scaled(fraction, rounded));
#endif
}

// 1 / (1 + e^-x), with a Padé quotient for the exponential, which shares the one division.
INFINI_INLINE Vector Sigmoid(Vector x) {
  // At the lower bound the exponential is infinite, and the result 0.
  const Vector bounded = Clamp(x, -89.0F, 32.0F);
  const Vector rounded = hn::MulAdd(bounded, Splat(-1.44269504F), Splat(kRounder));
  const Vector n = hn::Sub(rounded, Splat(kRounder));
  const Vector r =
      hn::MulAdd(n, Splat(-2.12194440e-4F), hn::MulAdd(n, Splat(0.693359375F), bounded));
  const Vector square = hn::Mul(r, r);
  const Vector even = hn::MulAdd(square, Splat(0.1F), Splat(1.0F));
  const Vector odd = hn::MulAdd(square, Splat(1.0F / 120), Splat(0.5F));
  const Vector above = hn::MulAdd(r, odd, even);
  return hn::Div(above, hn::Add(above, Scaled(hn::NegMulAdd(r, odd, even), rounded)));
}

INFINI_INLINE Vector Tanh(Vector x) {
  const Vector one = Splat(1.0F);
  const Vector magnitude = hn::Abs(x);
  // |x| < 0.625
  const Vector near_zero = hn::Mul(x, Polynomial(hn::Mul(x, x), 1.0F, -0.333332631F, 0.133311784F,
                                                 -0.0537246273F, 0.0206011483F, -0.00567013878F));
  const Vector small = ExpOfNegative(hn::Mul(magnitude, Splat(-2.0F)));
  const Vector far = hn::CopySign(hn::Div(hn::Sub(one, small), hn::Add(one, small)), x);
  return hn::IfThenElse(hn::Lt(magnitude, Splat(0.625F)), near_zero, far);
}

template <bool kIsCosine>
INFINI_INLINE Vector SineOfSmall(Vector x) {
  const Vector shift = Splat(kIsCosine ? 0.5F : 0.0F);
  const Vector rounded = hn::Add(hn::MulAdd(x, Splat(0.318309886F), shift), Splat(kRounder));
  const Vector turns = hn::Sub(hn::Sub(rounded, Splat(kRounder)), shift);
  // pi in four parts, the first three of 11 bits or fewer.
  Vector r = hn::NegMulAdd(turns, Splat(0x1.92p1F), x);
  r = hn::NegMulAdd(turns, Splat(0x1.fb4p-11F), r);
  r = hn::NegMulAdd(turns, Splat(0x1.444p-23F), r);
  r = hn::NegMulAdd(turns, Splat(0x1.68c234p-38F), r);
  // Taylor's series, for |r| <= pi / 2.
  const Vector sine =
      hn::Mul(r, Polynomial(hn::Mul(r, r), 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880,
                            -1.0F / 39916800, 1.0F / 6227020800.0F));
  return hn::Xor(sine, hn::BitCast(kTag, hn::ShiftLeft<31>(hn::BitCast(IntTag{}, rounded))));
}

template <bool kIsCosine>
INFINI_INLINE Vector Sine(Vector x) {
  const auto is_large = hn::Gt(hn::Abs(x), Splat(8192.0F));
  const Vector of_small = SineOfSmall<kIsCosine>(x);
  if (hn::AllFalse(kTag, is_large)) return of_small;
  float lanes[kLanes];
  Store(x, lanes);
  for (float& lane : lanes) {
    lane = kIsCosine ? __builtin_cosf(lane) : __builtin_sinf(lane);
  }
  return hn::IfThenElse(is_large, Load(lanes), of_small);
}

// The chance that a standard normal variable exceeds t >= 0. Past 6 it is below 1e-9, taken as 0.
INFINI_INLINE Vector NormalTail(Vector t) {
  const Vector limit = Splat(6.0F);
  const Vector log2_tail = Polynomial(
      AtMost(t, limit), -1.0F, -1.15110549F, -0.459205412F, -0.0525031542F, 0.00706571077F,
      -0.000125083719F, -0.000203009062F, 4.8692042e-05F, -5.16957794e-06F, 2.18438943e-07F);
  const Vector rounded = hn::Add(log2_tail, Splat(kRounder));
  const Vector rest = hn::Sub(log2_tail, hn::Sub(rounded, Splat(kRounder)));
  // 2^rest for |rest| <= 1/2
  const Vector fraction = Polynomial(rest, 1.0F, 0.693147203F, 0.240226479F, 0.0555033247F,
                                     0.00961843736F, 0.00133988744F, 0.000153533619F);
  return hn::IfThenZeroElse(hn::Gt(t, limit), Scaled(fraction, rounded));
}

INFINI_INLINE Vector Erf(Vector x) {
  const Vector one = Splat(1.0F);
  const Vector magnitude = hn::Abs(x);
  // |x| < 1
  const Vector near_zero =
      hn::Mul(x, Polynomial(hn::Mul(x, x), 1.12837917F, -0.376126271F, 0.112836002F, -0.0268544447F,
                            0.00518953546F, -0.000802084232F, 7.889123e-05F));
  const Vector tail = NormalTail(hn::Mul(magnitude, Splat(1.41421356F)));
  const Vector far = hn::CopySign(hn::MulAdd(tail, Splat(-2.0F), one), x);
  return hn::IfThenElse(hn::Lt(magnitude, one), near_zero, far);
}

INFINI_INLINE Vector Gelu(Vector x) {
  const Vector tail = NormalTail(hn::Abs(x));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Zeros()), tail, hn::Sub(Splat(1.0F), tail)));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
INFINI_INLINE Vector GeluTanh(Vector x) {
  return hn::Mul(x, Sigmoid(hn::Mul(x, Polynomial(hn::Mul(x, x), 1.59576912F, 0.0713548163F))));
}

}  // namespace infini::cpu::INFINI_ISA
