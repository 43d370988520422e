// Kernels that order the elements along an axis. NaN counts as the largest.
#pragma once

#include <cstddef>

#include "kernels/cuda/device/reductions.h"

namespace infini::cuda {

// Here NaN also counts as the smallest.
struct ArgExtremeCall {
  Rows rows;  // Over the outputs, then the input.
  bool is_largest;
  bool is_last;
  int64_t* output;
  Source input;
};

void LaunchArgExtreme(const ArgExtremeCall& call, void* stream);

struct TopKCall {
  Rows rows;  // Over the outputs, then the input.
  int64_t k;
  bool is_largest;
  Target values;
  int64_t* indices;
  Source input;
  void* workspace;
};

std::size_t TopKWorkspaceBytes(const Rows& rows);
void LaunchTopK(const TopKCall& call, void* stream);

}  // namespace infini::cuda
