#pragma once

#include "kernels/cuda/device/elements.cuh"
#include "kernels/cuda/device/elementwise.h"

namespace infini::cuda {

template <typename Real>
INFINI_DEVICE Real Sigmoid(Real x) {
  return 1 / (1 + exp(-x));
}

template <typename Real>
INFINI_DEVICE Real ToUnitRange(Real x) {
  return Minimum(Maximum(x, Real(0)), Real(1));
}

template <typename Real>
__device__ __noinline__ Real RareUnary(Unary function, Real x, Real p) {
  switch (function) {
#define INFINI_CASE(name, expression) \
  case Unary::name: return expression;
    INFINI_RARE_UNARY(INFINI_CASE)
#undef INFINI_CASE
    case Unary::kScale: return p * x;
    default: return x;
  }
}

template <typename Real, int kLanes>
INFINI_DEVICE Pack<Real, kLanes> Activate(const Activation& activation,
                                          const Pack<Real, kLanes>& values) {
  const auto p = static_cast<Real>(activation.p);
  const auto q = static_cast<Real>(activation.q);
  switch (activation.function) {
    case Unary::kNone: return values;
#define INFINI_CASE(name, expression) \
  case Unary::name: return EachLane([&](Real x) -> Real { return expression; }, values);
      INFINI_COMMON_UNARY(INFINI_CASE)
#undef INFINI_CASE
    default: return EachLane([&](Real x) { return RareUnary(activation.function, x, p); }, values);
  }
}

}  // namespace infini::cuda
