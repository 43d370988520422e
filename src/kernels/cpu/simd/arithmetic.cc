// Exact arithmetic, comparisons and logic in every type, as plain loops that the compiler
// vectorises. Where the sign does not matter, one loop on unsigned words serves two types.
#include <cmath>
#include <initializer_list>

#include "kernels/cpu/simd/maps.h"

namespace infini::cpu::INFINI_ISA {
namespace {
namespace scalar {

// Small words would be promoted to int, which may overflow.
template <typename T>
using Promoted = std::conditional_t<(sizeof(T) < sizeof(unsigned)), unsigned, T>;

INFINI_INLINE Bool Truth(bool holds) { return static_cast<Bool>(holds); }
INFINI_INLINE bool Holds(Bool x) { return x != Bool{}; }

// clang-format off
template <typename T> T Add(T a, T b) { return a + b; }
template <typename T> T Sub(T a, T b) { return a - b; }
template <typename T> T Mul(T a, T b) { return Promoted<T>{a} * b; }
template <typename T> T Neg(T x) { return -x; }
template <typename T> T And(T a, T b) { return a & b; }
template <typename T> T Or(T a, T b) { return a | b; }
template <typename T> T Xor(T a, T b) { return a ^ b; }
template <typename T> T ShiftLeft(T a, T b) { return b < 8 * sizeof(T) ? a << b : 0; }
template <typename T> T ShiftRight(T a, T b) { return b < 8 * sizeof(T) ? a >> b : 0; }
template <typename T> T Magnitude(T x) { return x >> (8 * sizeof(T) - 1) != 0 ? -x : x; }
template <typename T> T Same(T x) { return x; }
template <typename T> T Larger(T a, T b) { return ((a > b) | !IsNumber(a)) ? a : b; }
template <typename T> T Smaller(T a, T b) { return ((a < b) | !IsNumber(a)) ? a : b; }
template <typename T> T Where(Bool condition, T a, T b) { return Holds(condition) ? a : b; }
template <typename T> Bool Equal(T a, T b) { return Truth(a == b); }
template <typename T> Bool Less(T a, T b) { return Truth(a < b); }
template <typename T> Bool LessEqual(T a, T b) { return Truth(a <= b); }
template <typename T> Bool IsNan(T x) { return Truth(!IsNumber(x)); }
// clang-format on

Bool Both(Bool a, Bool b) { return Truth((a != Bool{}) & (b != Bool{})); }
Bool Either(Bool a, Bool b) { return Truth((a != Bool{}) | (b != Bool{})); }
Bool Differ(Bool a, Bool b) { return Truth(Holds(a) != Holds(b)); }
Bool Agree(Bool a, Bool b) { return Truth(Holds(a) == Holds(b)); }
Bool Not(Bool x) { return Truth(!Holds(x)); }
Bool TruthWhere(Bool condition, Bool a, Bool b) { return Truth(Holds(Where(condition, a, b))); }
uint16_t ClearHalfSign(uint16_t x) { return x & 0x7fff; }

// Rounded toward zero. A quotient of int32 is exact in float64, where it can be vectorised.
template <typename T>
T Quotient(T a, T b) {
  if constexpr (std::is_floating_point_v<T> || std::is_unsigned_v<T>) {
    return a / b;
  } else {
    using Real = std::conditional_t<sizeof(T) == 4, double, T>;
    const auto quotient = static_cast<T>(Real(a) / Real(b == -1 ? 1 : b));
    return b == -1 ? static_cast<T>(Neg<std::make_unsigned_t<T>>(quotient)) : quotient;
  }
}

// With the sign of `a`.
template <typename T>
T Fmod(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    using Word = std::make_unsigned_t<T>;
    return static_cast<T>(Word(a) - Word(Quotient(a, b)) * Word(b));
  } else if constexpr (std::is_same_v<T, float>) {
    // A short quotient times a float32 is exact in float64.
    const double quotient = __builtin_trunc(double{a} / b);
    if (!(__builtin_fabs(quotient) < 0x1p24) || __builtin_isinf(b)) return __builtin_fmodf(a, b);
    return __builtin_copysignf(static_cast<float>(a - quotient * b), a);
  } else {
    return __builtin_fmod(a, b);
  }
}

// With the sign of `b`.
template <typename T>
T Remainder(T a, T b) {
  const T rest = Fmod(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    if (rest == 0) return static_cast<T>(__builtin_copysign(0, b));
  }
  return rest != 0 && (rest > 0) != (b > 0) ? rest + b : rest;
}

// With a negative exponent, the base must not be 0.
template <typename T>
T IntegerPower(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) return IntegerPower<T>(Quotient<T>(1, base), 2 - exponent % 2);
  }
  uint64_t power = 1;
  for (uint64_t factor = base; exponent > 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 == 1) power *= factor;
  }
  return static_cast<T>(power);
}

float Ceil(float x) { return __builtin_ceilf(x); }
float Floor(float x) { return __builtin_floorf(x); }
float Round(float x) { return __builtin_nearbyintf(x); }
template <double (*kFunction)(double)>
double FromLibrary(double x) {
  return kFunction(x);
}

double Reciprocal(double x) { return 1 / x; }
double Gelu(double x) { return 0.5 * x * __builtin_erfc(-x / __builtin_sqrt(2)); }
double Power(double a, double b) { return __builtin_pow(a, b); }

}  // namespace scalar

template <typename T, T (*kFunction)(T, T), bool kIsPower = false>
void MapDivision(const MapBlock& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* a = InputRow<T>(block, 0, row);
    const T* b = InputRow<T>(block, 1, row);
    T zeros = 0;
#pragma omp simd reduction(| : zeros)
    for (int64_t i = 0; i < block.columns; ++i) {
      zeros |= kIsPower ? a[i] == 0 && !(b[i] > 0) && b[i] != 0 : b[i] == 0;
    }
    if (zeros != 0) {
      *block.has_zero_divisor = true;
      return;
    }
    MapScalarRow<kFunction>(block.columns, OutputRow<T>(block, row), a, b);
  }
}

template <typename T>
constexpr void EnterOrderings(MapTable& table) {
  Enter<T, Bool>(table, "less", MapScalars<scalar::Less<T>>);
  Enter<T, Bool>(table, "less_equal", MapScalars<scalar::LessEqual<T>>);
  if constexpr (!std::is_same_v<T, float>) {
    Enter<T>(table, "maximum", MapScalars<scalar::Larger<T>>);
    Enter<T>(table, "minimum", MapScalars<scalar::Smaller<T>>);
  }
}

// Other operators on integers of 8 and 16 bits are computed in int32.
template <typename T>
constexpr void EnterIntegers(MapTable& table) {
  using Word = std::make_unsigned_t<T>;
  const auto enter = [&](const char* op, MapKernel kernel) { Enter<T>(table, op, kernel); };
  enter("add", MapScalars<scalar::Add<Word>>);
  enter("sub", MapScalars<scalar::Sub<Word>>);
  enter("mul", MapScalars<scalar::Mul<Word>>);
  enter("bitwise_and", MapScalars<scalar::And<Word>>);
  enter("bitwise_or", MapScalars<scalar::Or<Word>>);
  enter("bitwise_xor", MapScalars<scalar::Xor<Word>>);
  enter("where", MapScalars<scalar::Where<Word>>);
  Enter<T, Bool>(table, "equal", MapScalars<scalar::Equal<Word>>);
  EnterOrderings<T>(table);
  if constexpr (sizeof(T) >= 4) {
    enter("abs", std::is_signed_v<T> ? MapScalars<scalar::Magnitude<Word>>
                                     : MapScalars<scalar::Same<Word>>);
    enter("neg", MapScalars<scalar::Neg<Word>>);
    enter("shift_left", MapScalars<scalar::ShiftLeft<Word>>);
    enter("shift_right", MapScalars<scalar::ShiftRight<Word>>);
  }
  if constexpr (sizeof(T) == 8 || std::is_same_v<T, int32_t>) {
    enter("div", MapDivision<T, scalar::Quotient<T>>);
    enter("fmod", MapDivision<T, scalar::Fmod<T>>);
    enter("remainder", MapDivision<T, scalar::Remainder<T>>);
  }
  if constexpr (sizeof(T) == 8) enter("pow", MapDivision<T, scalar::IntegerPower<T>, true>);
}

template <typename T, typename Word>
constexpr void EnterReals(MapTable& table) {
  Enter<T>(table, "fmod", MapScalars<scalar::Fmod<T>>);
  Enter<T>(table, "remainder", MapScalars<scalar::Remainder<T>>);
  Enter<T>(table, "where", MapScalars<scalar::Where<Word>>);
  Enter<T, Bool>(table, "equal", MapScalars<scalar::Equal<T>>);
  Enter<T, Bool>(table, "is_nan", MapScalars<scalar::IsNan<T>>);
  EnterOrderings<T>(table);
}

// The functions that are not here or in Highway are decomposed.
constexpr void EnterFloat64(MapTable& table) {
  const auto enter = [&](const char* op, MapKernel kernel) { Enter<double>(table, op, kernel); };
  enter("abs", MapScalars<scalar::FromLibrary<::fabs>>);
  enter("acos", MapScalars<scalar::FromLibrary<::acos>>);
  enter("acosh", MapScalars<scalar::FromLibrary<::acosh>>);
  enter("asin", MapScalars<scalar::FromLibrary<::asin>>);
  enter("asinh", MapScalars<scalar::FromLibrary<::asinh>>);
  enter("atan", MapScalars<scalar::FromLibrary<::atan>>);
  enter("atanh", MapScalars<scalar::FromLibrary<::atanh>>);
  enter("ceil", MapScalars<scalar::FromLibrary<::ceil>>);
  enter("cos", MapScalars<scalar::FromLibrary<::cos>>);
  enter("cosh", MapScalars<scalar::FromLibrary<::cosh>>);
  enter("erf", MapScalars<scalar::FromLibrary<::erf>>);
  enter("floor", MapScalars<scalar::FromLibrary<::floor>>);
  enter("log1p", MapScalars<scalar::FromLibrary<::log1p>>);
  enter("round", MapScalars<scalar::FromLibrary<::nearbyint>>);
  enter("sin", MapScalars<scalar::FromLibrary<::sin>>);
  enter("sinh", MapScalars<scalar::FromLibrary<::sinh>>);
  enter("sqrt", MapScalars<scalar::FromLibrary<::sqrt>>);
  enter("tan", MapScalars<scalar::FromLibrary<::tan>>);
  enter("add", MapScalars<scalar::Add<double>>);
  enter("div", MapScalars<scalar::Quotient<double>>);
  enter("gelu", MapScalars<scalar::Gelu>);
  enter("mul", MapScalars<scalar::Mul<double>>);
  enter("neg", MapScalars<scalar::Neg<double>>);
  enter("pow", MapScalars<scalar::Power>);
  enter("reciprocal", MapScalars<scalar::Reciprocal>);
  enter("sub", MapScalars<scalar::Sub<double>>);
}

constexpr void EnterLogic(MapTable& table) {
  const auto enter = [&](const char* op, MapKernel kernel) { Enter<Bool>(table, op, kernel); };
  for (const char* op : {"logical_and", "mul", "minimum"}) {
    enter(op, MapScalars<scalar::Both>);
  }
  for (const char* op : {"logical_or", "add", "maximum"}) {
    enter(op, MapScalars<scalar::Either>);
  }
  enter("equal", MapScalars<scalar::Agree>);
  enter("logical_not", MapScalars<scalar::Not>);
  enter("logical_xor", MapScalars<scalar::Differ>);
  enter("where", MapScalars<scalar::TruthWhere>);
}

template <typename... Integer>
constexpr MapTable ArithmeticMaps() {
  MapTable table{};
  (EnterIntegers<Integer>(table), ...);
  EnterReals<float, uint32_t>(table);
  EnterReals<double, uint64_t>(table);
  EnterFloat64(table);
  EnterLogic(table);
  Enter<float>(table, "ceil", MapScalars<scalar::Ceil>);
  Enter<float>(table, "floor", MapScalars<scalar::Floor>);
  Enter<float>(table, "round", MapScalars<scalar::Round>);
  Enter<F16>(table, "abs", MapScalars<scalar::ClearHalfSign>);
  Enter<BF16>(table, "abs", MapScalars<scalar::ClearHalfSign>);
  Enter<F16>(table, "where", MapScalars<scalar::Where<uint16_t>>);
  Enter<BF16>(table, "where", MapScalars<scalar::Where<uint16_t>>);
  return table;
}

}  // namespace

constinit const MapTable kArithmeticMaps =
    ArithmeticMaps<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>();

}  // namespace infini::cpu::INFINI_ISA
