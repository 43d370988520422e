#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __half {
  _Float16 value;
};

inline float __half2float(__half half) { return static_cast<float>(half.value); }
inline __half __float2half_rn(float value) { return {static_cast<_Float16>(value)}; }
inline __half __double2half(double value) { return {static_cast<_Float16>(value)}; }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
