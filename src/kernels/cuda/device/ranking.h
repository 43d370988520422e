// Kernels that order the elements along an axis. NaN counts as the largest.
#pragma once

#include <cstddef>

#include "kernels/cuda/device/reductions.h"

namespace infini::cuda {

// Here NaN also counts as the smallest.
struct ArgExtremeCall {
  Lines lines;
  bool is_largest;
  bool is_last;
  int64_t* output;
  Source input;
};

void LaunchArgExtreme(const ArgExtremeCall& call, void* stream);

struct TopKCall {
  Lines lines;
  int64_t k;
  bool is_largest;
  Target values;
  int64_t* indices;
  Source input;
  void* workspace;
};

std::size_t TopKWorkspaceBytes(const Lines& lines);
void LaunchTopK(const TopKCall& call, void* stream);

}  // namespace infini::cuda
