// Kernels that combine the elements along some axes.
#pragma once

#include "infini/ops/finding.h"
#include "kernels/cuda/device/walk.h"

namespace infini::cuda {

enum class Reduction { kSum, kProduct, kMax, kMin, kCountNonzero };

// Each result is reduced in `parts` pieces, which are stored `part_step` apart.
struct ReduceCall {
  Reduction reduction;
  Walk results;   // Over the output and the input.
  Walk elements;  // Over the input.
  int64_t parts;
  int64_t part_step;
  // Whether neighbouring threads take neighbouring results, not elements of one.
  bool is_across_results;
  int64_t divisor;  // For a mean; otherwise negative.
  Target output;
  Source input;
};

void LaunchReduce(const ReduceCall& call, void* stream);

struct RunningTotalCall {
  Rows rows;  // Over the outputs, then the input.
  bool is_product;
  bool is_exclusive;
  bool is_reversed;
  Target output;
  Source input;
};

void LaunchRunningTotal(const RunningTotalCall& call, void* stream);

inline constexpr int64_t kMaxNonzeroParts = 1024;

// If there are not `expected` such elements, the error flag gets both numbers.
struct NonzeroCall {
  Walk elements;  // In row-major order.
  int rank;
  Divisor sizes[kMaxAxes];
  int64_t expected;
  int64_t axis_step;  // Of the output.
  int64_t column_step;
  int64_t* output;
  Source input;
  int64_t* workspace;  // Of kMaxNonzeroParts.
  ops::Finding* error_flag;
};

void LaunchNonzero(const NonzeroCall& call, void* stream);

}  // namespace infini::cuda
