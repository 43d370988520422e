// The one strided iterator, behind every elementwise operator, copy and reduction.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "infini/ops/kernel.h"
#include "infini/ops/strides.h"
#include "ops/host/parallel.h"

namespace infini::ops {

// Whether an output of this size, with its inputs, exceeds the cores' own caches.
inline bool IsFar(int64_t bytes, int threads) { return bytes / threads >= int64_t{1} << 20; }

// Walks up to four layouts of one shape together, in runs along the innermost axis.
class INFINI_API StridedLoop {
 public:
  static constexpr size_t kMaxOperands = LoopAxis::kMaxOperands;
  // One entry per layout, in elements.
  using Offsets = std::array<int64_t, kMaxOperands>;

  using Axis = LoopAxis;
  using Walk = LoopOrder;

  explicit StridedLoop(const std::vector<Layout>& layouts, Walk walk = Walk::kMemoryOrderOfFirst);

  // Over the output, then each input broadcast to its shape.
  static StridedLoop Elementwise(const Problem& problem);

  int64_t count() const { return count_; }
  // The innermost comes first. There is at least one.
  const std::vector<Axis>& axes() const { return axes_; }
  // The length of a whole run, and the distance between its elements.
  int64_t run_length() const { return axes_[0].size; }
  const Offsets& steps() const { return axes_[0].strides; }

  // Calls visit(offsets, length) for each run among the elements from `begin` up to `end`.
  template <typename Visit>
  void ForEachRun(int64_t begin, int64_t end, const Visit& visit) const {
    if (begin >= end) return;
    std::array<int64_t, kMaxRank> position;  // Only one entry per axis is set and read.
    Offsets offsets{};
    int64_t rest = begin;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      position[axis] = rest == 0 ? 0 : rest % axes_[axis].size;
      rest = rest == 0 ? 0 : rest / axes_[axis].size;
      Move(offsets, axis, position[axis]);
    }
    for (int64_t skipped = position[0];; skipped = 0) {
      const int64_t length = std::min(run_length() - skipped, end - begin);
      visit(offsets, length);
      begin += length;
      if (begin == end) return;
      Move(offsets, 0, -skipped);
      size_t axis = 1;
      for (; ++position[axis] == axes_[axis].size; ++axis) {
        Move(offsets, axis, 1 - position[axis]);
        position[axis] = 0;
      }
      Move(offsets, axis, 1);
    }
  }

  // Calls visit(offsets) for each element from `begin` up to `end`.
  template <typename Visit>
  void ForEachElement(int64_t begin, int64_t end, const Visit& visit) const {
    // Offsets that were moved along would live in memory, and each element would wait for a store.
    ForEachRun(begin, end, [&visit, step = steps()](const Offsets first, int64_t length) {
      for (int64_t i = 0; i < length; ++i) {
        visit(Offsets{first[0] + i * step[0], first[1] + i * step[1], first[2] + i * step[2],
                      first[3] + i * step[3]});
      }
    });
  }

  template <typename Visit>
  void ParallelRuns(int threads, const Visit& visit) const {
    ParallelRanges(threads, count_, 1,
                   [&](int64_t begin, int64_t end, int) { ForEachRun(begin, end, visit); });
  }

  // Like ParallelRuns, with every run cut into pieces of at most `max_length`.
  template <typename Visit>
  void ParallelChunks(int threads, int64_t max_length, const Visit& visit) const {
    ParallelRuns(threads, [&](Offsets offsets, int64_t length) {
      for (int64_t done = 0; done < length; done += max_length, Move(offsets, 0, max_length)) {
        visit(offsets, std::min(max_length, length - done));
      }
    });
  }

  // Calls visit(offsets) for each element. `cost` is the work per element, as in ParallelRanges.
  template <typename Visit>
  void ParallelElements(int threads, int64_t cost, const Visit& visit) const {
    ParallelRanges(threads, count_, cost,
                   [&](int64_t begin, int64_t end, int) { ForEachElement(begin, end, visit); });
  }

 private:
  void Move(Offsets& offsets, size_t axis, int64_t distance) const {
    for (size_t operand = 0; operand < kMaxOperands; ++operand) {
      offsets[operand] += distance * axes_[axis].strides[operand];
    }
  }

  std::vector<Axis> axes_;
  int64_t count_;
};

}  // namespace infini::ops
