#pragma once

#include <cmath>
#include <numeric>
#include <span>

#include "ops/host/elements.h"

namespace infini::ops {

// The softmax of the reference kernels, in place.
inline void ApplySoftmax(std::span<double> row, bool logarithm) {
  const double largest = std::accumulate(row.begin(), row.end(), -HUGE_VAL, Maximum<double>);
  double sum = 0;
  for (const double x : row) {
    sum += std::exp(x - largest);
  }
  for (double& x : row) {
    x = logarithm ? x - largest - std::log(sum) : std::exp(x - largest) / sum;
  }
}

}  // namespace infini::ops
