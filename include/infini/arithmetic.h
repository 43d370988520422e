// Rounding of sizes, which must not be negative.
#pragma once

namespace infini {

template <typename T>
constexpr T CeilDivide(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
constexpr T RoundUp(T value, T multiple) {
  return CeilDivide(value, multiple) * multiple;
}

}  // namespace infini
