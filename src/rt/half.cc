#include "infini/rt/half.h"

#include <algorithm>
#include <bit>

namespace infini::rt {
namespace {

// Rounds once, straight from double: going through float would round twice.
template <int kMantissaBits>
uint16_t Narrow(double value) {
  constexpr int kExponentBits = 15 - kMantissaBits;
  constexpr int kLowestExponent = 2 - (1 << (kExponentBits - 1));
  constexpr uint64_t kInfinity = ((uint64_t{1} << kExponentBits) - 1) << kMantissaBits;
  constexpr uint64_t kImplicitOne = uint64_t{1} << 52;

  const auto bits = std::bit_cast<uint64_t>(value);
  const uint64_t sign = (bits >> 63) << 15;
  if (value != value) return static_cast<uint16_t>(sign | kInfinity | (1 << (kMantissaBits - 1)));

  const int exponent = static_cast<int>((bits >> 52) & 0x7ff) - 1023;
  const int kept_exponent = std::max(exponent, kLowestExponent);
  const int dropped_bits = 52 - kMantissaBits + (kept_exponent - exponent);
  if (dropped_bits > 53) return static_cast<uint16_t>(sign);

  const uint64_t mantissa = (bits & (kImplicitOne - 1)) | kImplicitOne;
  const uint64_t is_odd = (mantissa >> dropped_bits) & 1;
  const uint64_t half = uint64_t{1} << (dropped_bits - 1);
  const uint64_t rounded = (mantissa + half - 1 + is_odd) >> dropped_bits;
  // The leading one of `rounded`, and any carry, land in the exponent field.
  const uint64_t magnitude =
      (static_cast<uint64_t>(kept_exponent - kLowestExponent) << kMantissaBits) + rounded;
  return static_cast<uint16_t>(sign | std::min(magnitude, kInfinity));
}

}  // namespace

Float16 Float16::FromDouble(double value) { return {Narrow<10>(value)}; }

float Float16::ToFloat() const {
  const uint32_t sign = static_cast<uint32_t>(bits >> 15) << 31;
  const uint32_t exponent = (bits >> 10) & 0x1f;
  const uint32_t mantissa = bits & 0x3ff;
  if (exponent == 0) {
    const float subnormal = static_cast<float>(mantissa) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent + (127 - 15);
  return std::bit_cast<float>(sign | (wide_exponent << 23) | (mantissa << 13));
}

BFloat16 BFloat16::FromDouble(double value) { return {Narrow<7>(value)}; }

float BFloat16::ToFloat() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

}  // namespace infini::rt
