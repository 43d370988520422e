// Softmax, the norms and rotary embedding, for the tuned types. An output may be an input.
#pragma once

#include "infini/ops/finding.h"
#include "kernels/cuda/device/walk.h"

namespace infini::cuda {

// A mask is bool, or is added. The input must be float32 if there is one, or if the output's type
// differs.
struct SoftmaxCall {
  Rows rows;  // Over the output, the input, the mask, and the row's number in its matrix.
  Target output;
  Source input;
  Source mask;
  // Row i of a matrix is the softmax of its first `visible` + i elements, followed by zeros.
  int64_t visible;
  float gain;  // It scales the result, unless that is a logarithm.
  bool is_logarithm;
  bool drops_nan;           // A row of NaN becomes zeros.
  bool zeroes_masked_rows;  // So does one that the mask hides wholly.
};

void LaunchSoftmax(const SoftmaxCall& call, void* stream);

// The weight and the bias are dense, and may be null. So may the residual, with the sum.
struct NormCall {
  Rows rows;  // Over the output, the input, the residual and the sum.
  Target output;
  Source input;
  Source residual;
  Target sum;  // Gets input + residual, which is then what is normalised.
  Source weight;
  Source bias;
  float epsilon;
  bool subtracts_mean;
};

void LaunchNorm(const NormCall& call, void* stream);

// Rotary embedding without positions.
struct HalvesCall {
  Walk pairs;                  // Over the first halves of the output, the input, cos and sin.
  int64_t gaps[kMaxOperands];  // To their second halves.
  Target output;
  Source inputs[3];
};

void LaunchHalvesRotation(const HalvesCall& call, void* stream);

// A token whose position has no row in the tables becomes NaN.
struct RopeCall {
  struct Table {
    Source values;
    int64_t row_step;
    int64_t column_step;
  };

  // Over each pair's first element in the output and the input, its position, and its number.
  Walk pairs;
  int64_t output_gap;  // To the second element.
  int64_t input_gap;
  Target output;
  Source input;
  Source positions;
  Table cos;
  Table sin;
  int64_t table_rows;
  float direction;
  ops::Finding* error_flag;
};

void LaunchRope(const RopeCall& call, void* stream);

}  // namespace infini::cuda
