// The headers of this folder say where an operator samples an image.
#pragma once

#include <cmath>
#include <cstdint>

#include "infini/ops/host_device.h"

namespace infini::ops {

class Attributes;

// NaN stays.
INFINI_HOST_DEVICE inline double Clamped(double x, double low, double high) {
  if (x < low) return low;
  return high < x ? high : x;
}

// The weight of a sample at some distance, in cubic convolution with the coefficient `a`.
INFINI_HOST_DEVICE inline double CubicWeight(double distance, double a) {
  const double x = std::fabs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

INFINI_HOST_DEVICE inline double LinearWeight(double distance) {
  return std::fmax(1 - std::fabs(distance), 0.0);
}

}  // namespace infini::ops
