#pragma once

#include "infini/ops/kernel.h"

namespace infini::ops {

// The shape of a @ b. Throws Error, with these names, if there is none.
Dims ProductShape(const std::string& a_name, const Dims& a, const std::string& b_name,
                  const Dims& b);

// A matmul's operands with every special case resolved: all have the same batch axes, then
// a is [M, K], b is [K, N], and residual and output are [M, N]. Repeats have stride 0.
struct INFINI_API MatMulLayouts {
  Layout a;
  Layout b;
  Layout residual;
  Layout output;

  explicit MatMulLayouts(const Problem& problem);
  // From the operands as they come. An absent residual is a scalar.
  MatMulLayouts(Layout given_a, Layout given_b, const Layout& given_residual, Layout given_output);
};

}  // namespace infini::ops
