// Matrix multiplication: activation(alpha * a @ b + bias + beta * residual).
#pragma once

#include "infini/ops/schemas/encodings.h"

namespace infini::schema {

// The attribute "encoding" says what b is. A kernel gets only those that it lists.
//
//   ""       A tensor of a's type, as in NumPy. The last three inputs are omitted.
//   "int8"   int8 matrices [..., N, K], for an `a` of int8 or uint8. The sums of
//            (a - a_zero) * (b - zeros) are exact in int32, and are then scaled. "to" is the type
//            of the result. There is one scale and one zero, or one for each of N. "k" is
//            not read.
//   others   An encoded weight [N, K] with its scales and zeros, for an `a` of float32.
struct MatMul {
  static constexpr const char* kName = "matmul";
  enum Input : std::size_t { kA, kB, kBias, kResidual, kAZero, kScales, kZeros };
  static constexpr ops::WeightInputs kWeightInputs = {kB, kScales, kZeros};
  static Parameters Inputs() {
    return {{"a"},
            {"b"},
            Optional("bias"),
            Optional("residual"),
            Optional("a_zero"),
            Optional("scales"),
            Optional("zeros")};
  }
};

// out[t, c] = input[t] @ weights[g] + bias[g], where g is group_indices[t, c]. Plain weights are
// [groups, K, N]. An encoded weight has the N rows of each group in turn, and the attribute
// "groups".
struct GroupedMatMul {
  static constexpr const char* kName = "grouped_matmul";
  enum Input : std::size_t { kInput, kWeights, kGroups, kBias, kScales, kZeros };
  static constexpr ops::WeightInputs kWeightInputs = {kWeights, kScales, kZeros};
  static Parameters Inputs() {
    return {{"input"},        {"weights"},        {"group_indices"},
            Optional("bias"), Optional("scales"), Optional("zeros")};
  }
};

}  // namespace infini::schema

namespace infini::ops {

// A matmul's operands with every special case resolved: all have the same batch axes, then
// a is [M, K], b is [K, N], and residual and output are [M, N]. Repeats have stride 0.
struct INFINI_API MatMulLayouts {
  Layout a;
  Layout b;  // Of an encoded weight, as it would lie if its rows were decoded.
  Layout residual;
  Layout output;

  explicit MatMulLayouts(const Problem& problem);
  // From the operands as they come. An absent residual is a scalar.
  MatMulLayouts(Layout given_a, Layout given_b, const Layout& given_residual, Layout given_output);
};

}  // namespace infini::ops
