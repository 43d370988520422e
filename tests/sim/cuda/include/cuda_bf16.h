#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __nv_bfloat16 {
  uint16_t bits;
};

inline float __bfloat162float(__nv_bfloat16 half) {
  const uint32_t bits = uint32_t{half.bits} << 16;
  float value = 0;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

inline __nv_bfloat16 __double2bfloat16(double value) {
  if (std::isnan(value)) return {0x7fff};
  if (std::isfinite(value) && value != 0) {
    const int last_place = std::max(std::ilogb(value), -126) - 7;
    value = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  }
  const auto exact = static_cast<float>(value);
  uint32_t bits = 0;
  std::memcpy(&bits, &exact, sizeof(bits));
  return {static_cast<uint16_t>(bits >> 16)};
}

inline __nv_bfloat16 __float2bfloat16_rn(float value) { return __double2bfloat16(value); }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
