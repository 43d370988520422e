// Functions of one to three elements.
#pragma once

#include "infini/ops/finding.h"
#include "kernels/cuda/device/walk.h"

namespace infini::cuda {

// Functions of one float, as X(name, expression of x, p and q), where p and q are the operator's
// attributes. Kernels have the common ones inline, and call one copy of the rare ones.
#define INFINI_COMMON_UNARY(X)                                                              \
  X(abs, fabs(x))                                                                           \
  X(clamp, Minimum(Maximum(x, p), q))                                                       \
  X(exp, exp(x))                                                                            \
  X(gelu, x*(Real(0.5) + Real(0.5) * erf(x * Real(0.70710678118654752440))))                \
  X(gelu_tanh, x* Sigmoid(Real(1.59576912160573071176) * (x + Real(0.044715) * x * x * x))) \
  X(hard_sigmoid, ToUnitRange(p* x + q))                                                    \
  X(hard_swish, x* ToUnitRange(x* Real(1.0 / 6) + Real(0.5)))                               \
  X(leaky_relu, x < 0 ? p * x : x)                                                          \
  X(neg, -x)                                                                                \
  X(relu, x < 0 ? Real(0) : x)                                                              \
  X(sigmoid, Sigmoid(x))                                                                    \
  X(silu, x* Sigmoid(x))                                                                    \
  X(tanh, tanh(x))

#define INFINI_RARE_UNARY(X)                              \
  X(acos, acos(x))                                        \
  X(acosh, acosh(x))                                      \
  X(asin, asin(x))                                        \
  X(asinh, asinh(x))                                      \
  X(atan, atan(x))                                        \
  X(atanh, atanh(x))                                      \
  X(ceil, ceil(x))                                        \
  X(cos, cos(x))                                          \
  X(cosh, cosh(x))                                        \
  X(erf, erf(x))                                          \
  X(expm1, expm1(x))                                      \
  X(floor, floor(x))                                      \
  X(log, log(x))                                          \
  X(log1p, log1p(x))                                      \
  X(reciprocal, 1 / x)                                    \
  X(replace_nan, x != x ? p : x)                          \
  X(round, rint(x))                                       \
  X(sin, sin(x))                                          \
  X(sinh, sinh(x))                                        \
  X(softplus, Maximum(x, Real(0)) + log1p(exp(-fabs(x)))) \
  X(sqrt, sqrt(x))                                        \
  X(tan, tan(x))

// From the third on, its names are the operators'.
enum class Unary {
  kNone,
  kScale,  // p * x
#define INFINI_ENUMERATE(name, expression) name,
  INFINI_COMMON_UNARY(INFINI_ENUMERATE) INFINI_RARE_UNARY(INFINI_ENUMERATE)
#undef INFINI_ENUMERATE
};

struct Activation {
  Unary function = Unary::kNone;
  double p = 0;
  double q = 0;
};

enum class MapKind {
  // Of one input.
  kActivation,
  kCast,
  kCopy,
  // Of two, which have the output's type unless the kind is kPow.
  kAdd,
  kAddScaled,
  kSubtract,
  kMultiply,
  kDivide,
  kMaximum,
  kMinimum,
  kSwiglu,
  kPow,
  kTruncatedRemainder,
  kFlooredRemainder,
  kBitwiseAnd,
  kBitwiseOr,
  kBitwiseXor,
  kShiftLeft,
  kShiftRight,
  kRequireRange,
  // Of two, with a bool result.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  // Of three. The first two end with the activation.
  kEpilogue,  // sums + bias + alpha * addend, rounded once. Sums for float16 may be float32.
  kMultiplyAdd,
  kClampBetween,
  kWhere,
};

struct MapFunction {
  MapKind kind;
  Activation activation = {};
  double alpha = 1;
  ops::Finding* error_flag = nullptr;  // Gets a divisor of 0, or a number out of its range.
};

struct MapCall : MapFunction {
  Walk walk;  // Over the output, then the inputs.
  Target output;
  Source inputs[3];  // After the first, one that is null counts as 0.
};

// The lanes that the walk must have, given the call's kind and types.
int MapLanes(const MapCall& call);
void LaunchMap(const MapCall& call, void* stream);

}  // namespace infini::cuda
