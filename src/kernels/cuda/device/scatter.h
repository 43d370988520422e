// Writing by index. The result is that of applying the updates one by one, in row-major order.
#pragma once

#include <cstddef>

#include "kernels/cuda/device/movement.h"

namespace infini::cuda {

// In the order of schema::Scatter::Merge.
enum class Merge { kReplace, kAdd, kMultiply, kMax, kMin };

// The output holds the input already. It is dense, as are the updates. Each position of those has a
// block of elements, and one whose index is out of range is left out.
struct ScatterCall {
  Merge merge;
  // All three are row-major, over the output, the updates and the indices. `positions` is the
  // product of the other two, and only positions of one line can meet.
  Walk positions;
  Walk lines;
  Walk along_line;
  Divisor block;
  int64_t output_blocks;
  Target output;
  Source updates;
  Indices indices;
  void* workspace;
};

std::size_t ScatterWorkspaceBytes(const ScatterCall& call);
void LaunchScatter(const ScatterCall& call, void* stream);

}  // namespace infini::cuda
