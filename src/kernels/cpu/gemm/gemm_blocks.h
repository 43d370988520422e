// How a GEMM is cut into blocks for the caches, and into tasks for the threads.
#pragma once

#include "kernels/cpu/gemm/gemm_shape.h"
#include "ops/host/strided_loop.h"

namespace infini::cpu {

// Blocks come in multiples of this, which the number of rows of most tiles divides.
inline constexpr int64_t kRowUnit = 24;
inline constexpr int64_t kMaxGemmBlockRows = 11 * kRowUnit;

// The inner dimension is never split between threads, so results do not depend on their number.
struct GemmBlocks {
  // Consecutive segments whose panel stays in the cache while it meets every row of a block.
  struct KBlock {
    int64_t first_segment;
    int64_t segment_count;
    int64_t first_depth;
    int64_t depth;
  };

  GemmBlocks(const GemmShape& shape, int threads);

  ops::StridedLoop row_starts;
  std::vector<Segment> segments;
  std::vector<KBlock> k_blocks;
  int64_t depth = 0;
  int64_t deepest_block = 0;
  int64_t panels;
  int64_t block_rows = 0;
  int64_t row_blocks = 0;
  // A task is one group of row blocks and one of panels.
  int64_t row_groups = 0;
  int64_t panel_groups = 0;
  bool panels_outermost = false;
  bool streams_rows = false;  // B stays in the cache, so it is A that is prefetched.
  bool copies_rows = false;

 private:
  void CutIntoKBlocks(const GemmShape& shape);
  void ChooseBlocks(const GemmShape& shape, int threads);
  void ChooseBlocksForPacking(int64_t wanted_tasks, int threads);
};

}  // namespace infini::cpu
