#include "ops/host/storage_types.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace infini::ops {
namespace {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

// Codes are bit patterns without the sign.
struct FloatFormat {
  int mantissa_bits;
  int bias;
  unsigned sign_bit;
  unsigned largest_code;
  unsigned overflow_code;
  unsigned nan_code;
  bool has_infinity = false;

  // Such a format has one zero.
  bool nan_is_negative_zero() const { return nan_code == sign_bit; }
};

FloatFormat FormatOf(DataType dtype) {
  switch (dtype) {
    case DataType::kFloat8E4M3FN: return {3, 7, 0x80, 0x7e, 0x7f, 0x7f};
    case DataType::kFloat8E4M3FNUZ: return {3, 8, 0x80, 0x7f, 0x80, 0x80};
    case DataType::kFloat8E5M2: return {2, 15, 0x80, 0x7b, 0x7c, 0x7e, true};
    case DataType::kFloat8E5M2FNUZ: return {2, 16, 0x80, 0x7f, 0x80, 0x80};
    // These have no NaN, which becomes 0.
    case DataType::kFloat6E2M3FN: return {3, 1, 0x20, 0x1f, 0x1f, 0x0};
    case DataType::kFloat6E3M2FN: return {2, 3, 0x20, 0x1f, 0x1f, 0x0};
    default: return {1, 1, 0x8, 0x7, 0x7, 0x0};
  }
}

constexpr int kPowerBias = 127;
constexpr uint8_t kPowerNan = 0xff;

uint8_t EncodePowerOfTwo(double value) {
  if (!std::isfinite(value) || value < std::ldexp(1.0, -kPowerBias)) return kPowerNan;
  int exponent = std::ilogb(value);
  if (value >= std::ldexp(1.5, exponent)) ++exponent;
  return exponent > kPowerBias ? kPowerNan : static_cast<uint8_t>(exponent + kPowerBias);
}

}  // namespace

double DecodeStorageFloat(DataType dtype, uint8_t bits) {
  if (dtype == DataType::kFloat8E8M0FNU) {
    return bits == kPowerNan ? kNotANumber : std::ldexp(1.0, bits - kPowerBias);
  }
  const FloatFormat format = FormatOf(dtype);
  if (format.nan_is_negative_zero() && bits == format.nan_code) return kNotANumber;
  const double sign = (bits & format.sign_bit) != 0 ? -1 : 1;
  const unsigned code = bits & (format.sign_bit - 1);
  if (format.has_infinity && code == format.overflow_code) return sign * HUGE_VAL;
  if (code > format.largest_code) return std::copysign(kNotANumber, sign);

  const int exponent = std::max(static_cast<int>(code >> format.mantissa_bits), 1);
  const unsigned steps = code - ((exponent - 1) << format.mantissa_bits);
  return sign * std::ldexp(steps, exponent - format.bias - format.mantissa_bits);
}

uint8_t EncodeStorageFloat(DataType dtype, double value) {
  if (dtype == DataType::kFloat8E8M0FNU) return EncodePowerOfTwo(value);
  const FloatFormat format = FormatOf(dtype);
  const unsigned sign = std::signbit(value) ? format.sign_bit : 0;
  if (std::isnan(value)) return sign | format.nan_code;
  if (std::isinf(value)) return sign | format.overflow_code;

  const int lowest = 1 - format.bias;
  const int exponent = std::ilogb(std::max(std::abs(value), std::ldexp(1.0, lowest)));
  const double steps = std::nearbyint(std::ldexp(std::abs(value), format.mantissa_bits - exponent));
  // The leading one of `steps`, and any carry, land in the exponent field.
  const unsigned code =
      ((exponent - lowest) << format.mantissa_bits) + static_cast<unsigned>(steps);
  if (code == 0 && format.nan_is_negative_zero()) return 0;
  return sign | (code > format.largest_code ? format.overflow_code : code);
}

int64_t DecodeStorageInteger(DataType dtype, uint8_t bits) {
  const int64_t range = int64_t{1} << BitsOf(dtype);
  const int64_t value = bits % range;
  const bool is_signed = dtype == DataType::kInt4 || dtype == DataType::kInt2;
  return is_signed && value >= range / 2 ? value - range : value;
}

uint8_t EncodeStorageInteger(DataType dtype, int64_t value) {
  return static_cast<uint8_t>(value & ((1 << BitsOf(dtype)) - 1));
}

}  // namespace infini::ops
