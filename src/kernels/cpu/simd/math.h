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

// fraction * 2^n, given n + kRounder, for a result that may be subnormal or infinite.
INFINI_INLINE Vector ScaledToLimits(Vector fraction, Vector rounded) {
  const Vector n = hn::Sub(rounded, Splat(kRounder));
#if HWY_TARGET <= HWY_AVX3
  return Vector{_mm512_maskz_scalef_ps(0xffff, fraction.raw, n.raw)};
#else
  const Vector half = hn::MulAdd(n, Splat(0.5F), Splat(kRounder));
  const Vector rest = hn::Add(hn::Sub(rounded, half), Splat(kRounder));
  return hn::Mul(hn::Mul(fraction, PowerOfTwo(half)), PowerOfTwo(rest));
#endif
}

// 2^x for |x| <= 1/2.
INFINI_INLINE Vector Exp2OfSmall(Vector x) {
  return Polynomial(x, 1.0F, 0.693147203F, 0.240226479F, 0.0555033247F, 0.00961843736F,
                    0.00133988744F, 0.000153533619F);
}

INFINI_INLINE Vector Exp(Vector x) {
  Vector rounded;
  const Vector fraction = ExpFraction(Clamp(x, -104.0F, 89.0F), rounded);
  return ScaledToLimits(fraction, rounded);
}

INFINI_INLINE Vector Expm1(Vector x) {
  // Taylor's series, for |x| < 1/2, where the subtraction would cancel.
  const Vector near_zero =
      hn::Mul(x, Polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720,
                            1.0F / 5040, 1.0F / 40320, 1.0F / 362880));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0.5F)), near_zero, hn::Sub(Exp(x), Splat(1.0F)));
}

// e^x / 2, which is finite a little longer than e^x.
INFINI_INLINE Vector HalfExp(Vector x) {
  Vector rounded;
  const Vector fraction = ExpFraction(AtMost(x, Splat(89.5F)), rounded);
  return hn::Mul(hn::Mul(fraction, PowerOfTwo(hn::Sub(rounded, Splat(2.0F)))), Splat(2.0F));
}

INFINI_INLINE Vector Cosh(Vector x) {
  const Vector half = HalfExp(hn::Abs(x));
  return hn::Add(half, hn::Div(Splat(0.25F), half));
}

INFINI_INLINE Vector Sinh(Vector x) {
  const Vector half = HalfExp(hn::Abs(x));
  // Taylor's series, for |x| < 1, where the subtraction would cancel.
  const Vector near_zero = hn::Mul(x, Polynomial(hn::Mul(x, x), 1.0F, 1.0F / 6, 1.0F / 120,
                                                 1.0F / 5040, 1.0F / 362880, 1.0F / 39916800));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(1.0F)), near_zero,
                        hn::CopySign(hn::Sub(half, hn::Div(Splat(0.25F), half)), x));
}

// log(1 + f) + rest, for 1 + f from 1/2 to 2 and a tiny rest. It is 2 atanh(s) by Taylor's series,
// in which 2s is f - fs. `higher` are the coefficients from that of s^3 on.
template <typename... Higher>
INFINI_INLINE Vector LogNearOne(Vector f, Vector rest, Higher... higher) {
  const Vector s = hn::Div(f, hn::Add(f, Splat(2.0F)));
  const Vector square = hn::Mul(s, s);
  return hn::Add(f, hn::MulAdd(s, hn::MulSub(square, Polynomial(square, higher...), f), rest));
}

// A positive normal x is mantissa * 2^n, with the mantissa from sqrt(1/2) to sqrt(2).
INFINI_INLINE Vector MantissaOf(Vector x, Vector& n) {
  const IntVector bits = hn::BitCast(IntTag{}, hn::Abs(x));
  const IntVector exponent =
      hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(IntTag{}, Splat(0.707106781F))));
  n = hn::ConvertTo(kTag, exponent);
  return hn::BitCast(kTag, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
}

INFINI_INLINE Vector LogOfMantissa(Vector f, Vector rest) {
  return LogNearOne(f, rest, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
}

INFINI_INLINE Vector Log(Vector x) {
  const Vector infinity = Splat(__builtin_inff());
  const auto of_normal = [](Vector normal, Vector shift) INFINI_INLINE_LAMBDA {
    Vector n;
    const Vector f = hn::Sub(MantissaOf(normal, n), Splat(1.0F));
    return hn::MulAdd(hn::Sub(n, shift), Splat(0.693147181F), LogOfMantissa(f, Zeros()));
  };
  const auto is_tiny = hn::Lt(x, Splat(0x1p-126F));
  if (hn::AllTrue(kTag, hn::AndNot(is_tiny, hn::Lt(x, infinity)))) return of_normal(x, Zeros());
  const Vector finite = of_normal(hn::IfThenElse(is_tiny, hn::Mul(x, Splat(0x1p23F)), x),
                                  hn::IfThenElseZero(is_tiny, Splat(23.0F)));
  const Vector at_most_pole =
      hn::IfThenElse(hn::Eq(x, Zeros()), hn::Neg(infinity), Splat(__builtin_nanf("")));
  return hn::IfThenElse(hn::Gt(x, Zeros()), hn::IfThenElse(hn::Lt(x, infinity), finite, x),
                        at_most_pole);
}

INFINI_INLINE Vector Softplus(Vector x) {
  const Vector small = Exp(hn::Neg(hn::Abs(x)));
  return hn::Add(AtLeast(x, Zeros()), LogNearOne(small, Zeros(), 2.0F / 3, 2.0F / 5, 2.0F / 7,
                                                 2.0F / 9, 2.0F / 11, 2.0F / 13, 2.0F / 15));
}

INFINI_INLINE Vector Log1p(Vector x) {
  const Vector one = Splat(1.0F);
  const Vector infinity = Splat(__builtin_inff());
  const Vector sum = hn::Add(AtLeast(x, Splat(-1.0F)), one);
  Vector n;
  const Vector mantissa = MantissaOf(sum, n);
  // Near 0, f is x itself. Elsewhere, what the sum rounded off is added to first order.
  const auto is_near_zero = hn::Eq(n, Zeros());
  const Vector f = hn::IfThenElse(is_near_zero, x, hn::Sub(mantissa, one));
  const Vector lost = hn::IfThenZeroElse(is_near_zero, hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum));
  const Vector finite = hn::CopySign(hn::MulAdd(n, Splat(0.693147181F), LogOfMantissa(f, lost)), x);
  const Vector at_most_pole =
      hn::IfThenElse(hn::Eq(x, Splat(-1.0F)), hn::Neg(infinity), Splat(__builtin_nanf("")));
  return hn::IfThenElse(hn::Gt(x, Splat(-1.0F)), hn::IfThenElse(hn::Lt(x, infinity), finite, x),
                        at_most_pole);
}

// |x|^y for a normal x and a finite y. The product with the logarithm needs float64.
INFINI_INLINE Vector PowerOfMagnitude(Vector x, Vector y) {
  Vector n;
  float mantissas[kLanes];
  float exponents[kLanes];
  float factors[kLanes];
  Store(MantissaOf(x, n), mantissas);
  Store(n, exponents);
  Store(y, factors);
  float wholes[kLanes];
  float rests[kLanes];
  INFINI_VECTORIZE
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    constexpr double kWideRounder = 0x1.8p52;
    const double s = (mantissas[lane] - 1.0) / (mantissas[lane] + 1.0);
    const double s2 = s * s;
    const double s4 = s2 * s2;
    const double series =
        (1 + s2 * (1.0 / 3)) + s4 * ((1.0 / 5 + s2 * (1.0 / 7)) + s4 * (1.0 / 9 + s2 * (1.0 / 11)));
    const double product = factors[lane] * (exponents[lane] + 2.885390081777927 * s * series);
    const double whole = (product + kWideRounder) - kWideRounder;
    wholes[lane] = static_cast<float>(whole);
    rests[lane] = static_cast<float>(product - whole);
  }
  return ScaledToLimits(Exp2OfSmall(Clamp(Load(rests), -0.5F, 0.5F)),
                        hn::Add(Clamp(Load(wholes), -152.0F, 129.0F), Splat(kRounder)));
}

// The C library takes the lanes that hold NaN, an infinity, a subnormal base or a pole.
INFINI_INLINE Vector Pow(Vector x, Vector y) {
  const Vector infinity = Splat(__builtin_inff());
  const Vector half = hn::Mul(y, Splat(0.5F));
  const auto is_whole = hn::Eq(y, hn::Floor(y));
  const auto is_odd = hn::AndNot(hn::Eq(half, hn::Floor(half)), is_whole);
  const auto vanishes = hn::And(hn::Eq(x, Zeros()), hn::Gt(y, Zeros()));
  const Vector magnitude = hn::IfThenZeroElse(vanishes, PowerOfMagnitude(x, y));
  const Vector power = hn::IfThenElse(is_odd, hn::CopySignToAbs(magnitude, x), magnitude);

  const auto is_normal = hn::Ge(hn::IfThenElse(is_whole, hn::Abs(x), x), Splat(0x1p-126F));
  const auto is_regular =
      hn::And(hn::Lt(hn::Add(hn::Abs(x), hn::Abs(y)), infinity), hn::Or(is_normal, vanishes));
  if (hn::AllTrue(kTag, is_regular)) return power;
  float bases[kLanes];
  float exponents[kLanes];
  Store(x, bases);
  Store(y, exponents);
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    bases[lane] = __builtin_powf(bases[lane], exponents[lane]);
  }
  return hn::IfThenElse(is_regular, power, Load(bases));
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
  const Vector fraction = ExpFraction(x, rounded);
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

// (e^2x - 1) / (e^2x + 1). With e^2x as 2^n (even + odd) / (even - odd), by Padé, nothing cancels
// near 0.
INFINI_INLINE Vector Tanh(Vector x) {
  const Vector one = Splat(1.0F);
  const Vector bounded = AtMost(hn::Abs(x), Splat(10.0F));
  const Vector rounded = hn::MulAdd(bounded, Splat(2.88539008F), Splat(kRounder));
  const Vector r = hn::MulAdd(hn::Sub(rounded, Splat(kRounder)), Splat(-0.346573590F), bounded);
  const Vector square = hn::Mul(r, r);
  const Vector odd = hn::Mul(r, hn::MulAdd(square, Splat(1.0F / 15), one));
  const Vector even = hn::MulAdd(square, Splat(0.4F), one);
  const Vector power = PowerOfTwo(rounded);
  const Vector less = hn::Sub(power, one);
  const Vector more = hn::Add(power, one);
  const Vector quotient = hn::Div(hn::MulAdd(less, even, hn::Mul(more, odd)),
                                  hn::MulAdd(more, even, hn::Mul(less, odd)));
  return hn::CopySignToAbs(AtMost(quotient, one), x);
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

INFINI_INLINE Vector Tan(Vector x) { return hn::Div(Sine<false>(x), Sine<true>(x)); }

// The chance that a standard normal variable exceeds t >= 0. Past 6 it is below 1e-9, taken as 0.
INFINI_INLINE Vector NormalTail(Vector t) {
  const Vector limit = Splat(6.0F);
  const Vector log2_tail = Polynomial(
      AtMost(t, limit), -1.0F, -1.15110549F, -0.459205412F, -0.0525031542F, 0.00706571077F,
      -0.000125083719F, -0.000203009062F, 4.8692042e-05F, -5.16957794e-06F, 2.18438943e-07F);
  const Vector rounded = hn::Add(log2_tail, Splat(kRounder));
  const Vector rest = hn::Sub(log2_tail, hn::Sub(rounded, Splat(kRounder)));
  return hn::IfThenZeroElse(hn::Gt(t, limit), Scaled(Exp2OfSmall(rest), rounded));
}

// At the limit and past it, the nearest float is 1.
INFINI_INLINE Vector Erf(Vector x) {
  const Vector one = Splat(1.0F);
  const Vector magnitude = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  const Vector above = Polynomial(square, 1.12837915F, 0.190594481F, 0.0527693974F, 0.00377258194F,
                                  0.000284844373F, 2.0460236e-06F);
  const Vector below = Polynomial(square, 1.0F, 0.502242691F, 0.114183024F, 0.0149832618F,
                                  0.00116386571F, 3.8047779e-05F);
  const Vector quotient = AtMost(hn::Div(hn::Mul(magnitude, above), below), one);
  return hn::CopySignToAbs(hn::IfThenElse(hn::Ge(magnitude, Splat(3.92F)), one, quotient), x);
}

INFINI_INLINE Vector Acos(Vector x) {
  const Vector magnitude = hn::Abs(x);
  const Vector angle =
      hn::Mul(hn::Sqrt(hn::Sub(Splat(1.0F), magnitude)),
              Polynomial(magnitude, 1.5707963F, -0.214598697F, 0.0889773131F, -0.0501641923F,
                         0.0308627603F, -0.0170451134F, 0.00663862601F, -0.00125345918F));
  return hn::IfThenElse(hn::Lt(x, Zeros()), hn::Sub(Splat(3.14159265F), angle), angle);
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
