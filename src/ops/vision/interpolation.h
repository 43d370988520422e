#pragma once

#include <cmath>

namespace infini::ops {

// The weight of a sample at some distance, in cubic convolution with the coefficient `a`.
inline double CubicWeight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

inline double LinearWeight(double distance) { return std::fmax(1 - std::abs(distance), 0); }

}  // namespace infini::ops
