#pragma once

#include "infini/ops/kernel.h"

namespace infini::ops {

// A matmul's operands with every special case resolved: all have the same batch axes, then
// a is [M, K], b is [K, N], and residual and output are [M, N]. Repeats have stride 0.
struct MatMulLayouts {
  Layout a;
  Layout b;
  Layout residual;
  Layout output;

  explicit MatMulLayouts(const Problem& problem);
};

}  // namespace infini::ops
