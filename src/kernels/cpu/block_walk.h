// Walks tensors of one shape together in two-dimensional blocks, which is what microkernels take.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "infini/ops/layout.h"
#include "infini/ops/program.h"
#include "infini/ops/tensor_info.h"

namespace infini::cpu {

// An output, and the inputs of a program.
inline constexpr size_t kMaxWalked = 1 + ops::ElementwiseProgram::kMaxInputs;

// One entry per layout, in elements.
using WalkOffsets = std::array<int64_t, kMaxWalked>;

struct WalkAxis {
  int64_t size;
  WalkOffsets strides;
};

// The fewest axes that walk the layouts in the memory order of `leader`, innermost first. There are
// at least two.
std::vector<WalkAxis> MergedAxes(const std::vector<ops::Layout>& layouts, size_t leader = 0);

// A block of fewer elements costs more to visit than to compute, so a longer axis should join it.
inline constexpr int64_t kSmallBlock = 64;
// Among the axes from `place` on. The others keep their order.
void MoveLongestAxisTo(size_t place, std::vector<WalkAxis>& axes);

// A multiple of `unit` that cuts `size` into even pieces of about `wanted`.
int64_t EvenPiece(int64_t size, int64_t wanted, int64_t unit = 1);

// Columns run along the first axis, and rows along the second.
class BlockWalk {
 public:
  struct Block {
    WalkOffsets offsets;
    int64_t rows;
    int64_t columns;
    int64_t first_column;
  };

  BlockWalk(std::vector<WalkAxis> axes, size_t operands, int64_t block_rows, int64_t block_columns);

  // In the memory order of the first layout, and in blocks that are worth a task. If another layout
  // is contiguous along another axis, the rows run along that, so a block uses whole cache lines.
  static BlockWalk InOrderOfFirst(const std::vector<ops::Layout>& layouts);

  int64_t count() const { return count_; }
  int64_t block_elements() const { return block_[0] * block_[1]; }
  int64_t step(size_t operand) const { return axes_[0].strides[operand]; }
  int64_t pitch(size_t operand) const { return axes_[1].strides[operand]; }

  // Calls visit(block) for the blocks from `begin` up to `end`.
  template <typename Visit>
  void ForEach(int64_t begin, int64_t end, const Visit& visit) const {
    if (begin >= end) return;
    std::array<int64_t, ops::kMaxRank> position;  // In elements. Only one entry per axis is used.
    Block block{};
    int64_t rest = begin;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      position[axis] = 0;
      if (rest == 0) continue;
      const int64_t blocks = (axes_[axis].size + ExtentOf(axis) - 1) / ExtentOf(axis);
      position[axis] = rest % blocks * ExtentOf(axis);
      rest /= blocks;
      Move(block.offsets, axis, position[axis]);
    }
    while (true) {
      block.first_column = position[0];
      block.columns = std::min(block_[0], axes_[0].size - position[0]);
      block.rows = std::min(block_[1], axes_[1].size - position[1]);
      visit(block);
      if (++begin == end) return;
      size_t axis = 0;
      for (; position[axis] + ExtentOf(axis) >= axes_[axis].size; ++axis) {
        if (position[axis] > 0) Move(block.offsets, axis, -position[axis]);
        position[axis] = 0;
      }
      position[axis] += ExtentOf(axis);
      Move(block.offsets, axis, ExtentOf(axis));
    }
  }

 private:
  int64_t ExtentOf(size_t axis) const { return axis < block_.size() ? block_[axis] : 1; }

  void Move(WalkOffsets& offsets, size_t axis, int64_t distance) const {
    for (size_t operand = 0; operand < operands_; ++operand) {
      offsets[operand] += distance * axes_[axis].strides[operand];
    }
  }

  std::vector<WalkAxis> axes_;
  size_t operands_;
  std::array<int64_t, 2> block_;
  int64_t count_ = 1;
};

}  // namespace infini::cpu
