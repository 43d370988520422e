// Moving elements between layouts.
#pragma once

#include "kernels/cpu/simd/interface/types.h"

namespace infini::cpu {

// Pitches lead from row to row, and steps from column to column. Both count elements.
struct CopyBlock {
  const void* source;
  int64_t source_pitch;
  int64_t source_step;
  void* target;
  int64_t target_pitch;
  int64_t target_step;
  int64_t rows;
  int64_t columns;
  bool is_far = false;  // As in MapBlock.
};

using CopyKernel = void (*)(const CopyBlock&);

struct CopyKernels {
  BySize<CopyKernel> copy;
};

}  // namespace infini::cpu
