#include "ops/elementwise/special_functions.h"

#include <cmath>
#include <numbers>

namespace infini::ops {

double Digamma(double x) {
  using std::numbers::pi;
  if (x == 0) return std::copysign(HUGE_VAL, -x);
  if (x < 0) {
    const double fraction = x - std::nearbyint(x);
    return fraction == 0 || std::isinf(x) ? std::nan("")
                                          : Digamma(1 - x) - pi / std::tan(pi * fraction);
  }
  // Up by the recurrence, to where the asymptotic series is exact enough.
  double sum = 0;
  while (x < 20) {
    sum -= 1 / x;
    x += 1;
  }
  const double r = 1 / (x * x);
  const double series =
      r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * (1.0 / 240 - r / 132))));
  return sum + std::log(x) - 0.5 / x - series;
}

// Winitzki's approximation, and then Halley's method.
double InverseErf(double y) {
  using std::numbers::pi;
  const double size = std::abs(y);
  if (!(size < 1)) return size == 1 ? y * HUGE_VAL : std::nan("");
  constexpr double kA = 0.147;
  const double logarithm = std::log((1 - size) * (1 + size));
  const double middle = 2 / (pi * kA) + logarithm / 2;
  const bool is_small = size < 0.5;
  double x = is_small ? size * std::sqrt(pi) / 2
                      : std::sqrt(std::sqrt(middle * middle - logarithm / kA) - middle);
  for (int round = 0; round < 3; ++round) {
    const double miss = is_small ? std::erf(x) - size : (1 - size) - std::erfc(x);
    const double step = miss * std::sqrt(pi) / 2 * std::exp(x * x);
    x -= step / (1 + x * step);
  }
  return std::copysign(x, y);
}

}  // namespace infini::ops
