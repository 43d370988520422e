#include "kernels/cpu/gemm/gemm_blocks.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace infini::cpu {
namespace {

// A block's rows of one K block stay in the second-level cache while the panels pass by.
constexpr int64_t kBlockWords = int64_t{96} * 1024;
// A B of this size stays there too, if the blocks are small, and then it is A that comes from afar.
constexpr int64_t kResidentWords = int64_t{160} * 1024;
constexpr int64_t kStreamedBlockWords = int64_t{24} * 1024;
// Multiply-adds of words below which a task costs more to hand to another thread than to do.
constexpr int64_t kMinTaskWork = int64_t{64} * 1024;
// The floats of B that a task packs at a time. For a few rows they stay in the second-level cache.
// More rows are served from the third, in a K block so wide that A is not read too often.
constexpr int64_t kFewRows = 48;
constexpr int64_t kNearKBlockFloats = int64_t{96} * 1024;
constexpr int64_t kFarKBlockFloats = int64_t{1536} * 1024;
// Rows of A that meet this many panels are copied together first, which spares the TLB.
constexpr int64_t kPanelsWorthCopying = 16;
// Each group of panels rounds the rows of A again, so it should have this many columns.
constexpr int64_t kColumnsWorthRounding = 384;

}  // namespace

GemmBlocks::GemmBlocks(const GemmShape& shape, int threads)
    : row_starts({shape.rows}, ops::StridedLoop::Walk::kRowMajor),
      panels(CeilDivide(shape.columns, Simd().gemm->panel_width)) {
  CutIntoKBlocks(shape);
  ChooseBlocks(shape, threads);
}

// Even without any depth, one K block writes the output.
void GemmBlocks::CutIntoKBlocks(const GemmShape& shape) {
  for (const Segment& segment : shape.segments) {
    depth += segment.depth;
  }
  // Integer sums have no place in the output until they are complete.
  const int64_t count = shape.integer_tile != nullptr ? 1 : KBlockCount(depth);
  auto source = shape.segments.begin();
  int64_t taken = 0;  // Of that segment.
  for (int64_t block = 0; block < count; ++block) {
    const int64_t first = KBlockStart(block, depth);
    const int64_t length = (block + 1 == count ? depth : KBlockStart(block + 1, depth)) - first;
    const int64_t first_segment = std::ssize(segments);
    for (int64_t left = length; left > 0;) {
      const int64_t piece = std::min(left, source->depth - taken);
      segments.push_back({source->offset + taken, piece});
      left -= piece;
      taken += piece;
      if (taken < source->depth) continue;
      ++source;
      taken = 0;
    }
    k_blocks.push_back({first_segment, std::ssize(segments) - first_segment, first, length});
    deepest_block = std::max(deepest_block, length);
  }
}

void GemmBlocks::ChooseBlocks(const GemmShape& shape, int threads) {
  const int64_t rows = row_starts.count();
  const int64_t batch = shape.batch.output.count();
  const int64_t per_word = shape.rounding != nullptr ? 2 : 1;
  const int64_t block_k = std::clamp<int64_t>(depth / per_word, 1, kMaxBlockDepth);
  const int64_t row_units = CeilDivide(rows, kRowUnit);
  const int64_t row_pitch = row_starts.steps()[0];
  const int64_t shrinkage = HasSmallCache() ? 2 : 1;
  streams_rows = shape.b_is_packed && rows > kMaxGemmBlockRows && segments.size() == 1 &&
                 depth / per_word * shape.columns <= kResidentWords / shrinkage &&
                 row_starts.run_length() == rows && row_pitch > 0 && row_pitch <= 2 * depth;
  const int64_t block_words = (streams_rows ? kStreamedBlockWords : kBlockWords) / shrinkage;
  const int64_t max_units =
      std::min(kMaxGemmBlockRows, block_words / block_k + kRowUnit) / kRowUnit;
  int64_t blocks = CeilDivide(row_units, max_units);
  const double work = static_cast<double>(rows * shape.columns) * static_cast<double>(depth);
  const auto affordable = static_cast<int64_t>(std::clamp(work / kMinTaskWork, 1.0, 1e9));
  int64_t wanted =
      threads > 1 ? std::min(affordable, CeilDivide(threads * ops::kTasksPerThread, batch)) : 1;

  // Each thread reads all of the operand that is not split, so the larger one is split first.
  panels_outermost = shape.columns > rows || !shape.b_is_packed;
  if (panels_outermost) {
    if (shape.rounding != nullptr) {
      const int64_t worthwhile = shape.columns / kColumnsWorthRounding / threads * threads;
      wanted = std::min(wanted, std::max<int64_t>(worthwhile, threads));
    }
    panel_groups = std::min(panels, wanted);
    blocks = std::clamp(CeilDivide(wanted, panel_groups), blocks, row_units);
  } else {
    blocks = std::clamp(wanted, blocks, row_units);
    panel_groups = std::min(panels, CeilDivide(wanted, blocks));
  }
  block_rows = CeilDivide(row_units, blocks) * kRowUnit;
  row_groups = row_blocks = CeilDivide(rows, block_rows);
  if (!shape.b_is_packed) ChooseBlocksForPacking(wanted, threads);
  copies_rows = copies_rows && shape.rounding == nullptr;
}

// A task packs its panels one K block at a time, and every group of rows repeats that work.
void GemmBlocks::ChooseBlocksForPacking(int64_t wanted_tasks, int threads) {
  const int64_t panel_floats = std::max<int64_t>(deepest_block, 1) * Simd().gemm->panel_width;
  const bool has_many_rows = row_starts.count() > kFewRows;
  const int64_t room = has_many_rows ? kFarKBlockFloats : kNearKBlockFloats;
  const int64_t fewest_groups = CeilDivide(panels, std::max<int64_t>(room / panel_floats, 1));
  // Wide groups are worth more than many tasks, as long as each thread has two.
  const int64_t wide_groups = panels / kPanelsWorthCopying;
  if (has_many_rows && wide_groups >= 2 * threads) {
    wanted_tasks = panel_groups = std::min(panel_groups, wide_groups);
  }
  panel_groups = std::max(panel_groups, fewest_groups);
  row_groups = std::min(row_blocks, CeilDivide(wanted_tasks, panel_groups));
  copies_rows = has_many_rows && panels / panel_groups >= kPanelsWorthCopying;
}

}  // namespace infini::cpu
