#pragma once

#include <cmath>
#include <numeric>
#include <span>

#include "ops/host/elements.h"

namespace infini::ops {

// The softmax of the reference kernels, in place. Gives the logarithm of its sum.
inline double ApplySoftmax(std::span<double> row, bool logarithm) {
  const double largest = std::accumulate(row.begin(), row.end(), -HUGE_VAL, Maximum<double>);
  // The sum less the 1 of the largest element, which would round a small rest away.
  double rest = 0;
  double ties = -1;
  for (const double x : row) {
    (x - largest == 0 ? ties : rest) += std::exp(x - largest);
  }
  rest += ties;
  const double log_sum = std::log1p(rest);
  for (double& x : row) {
    x = logarithm ? x - largest - log_sum : std::exp(x - largest) / (1 + rest);
  }
  return largest + log_sum;
}

}  // namespace infini::ops
