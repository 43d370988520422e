#pragma once

#include "infini/ops/schemas/attention.h"
#include "ops/host/strided_loop.h"

namespace infini::ops {

// For a rope problem without positions: its rows in the output, the input, cos and sin.
StridedLoop RopeRows(const Problem& problem);

// The tokens of a problem with positions, each of which is [heads, size] and has one position.
class RopeTokens {
 public:
  explicit RopeTokens(const Problem& problem);

  // Calls visit(output offset, input offset, position, worker) for each token. If a position has no
  // row in the tables, it throws Error before the first.
  template <typename Visit>
  void ForEach(const void* positions, const Visit& visit) const {
    tokens_.ForEachElement(0, tokens_.count(), [&](const auto& at) { Position(positions, at[2]); });
    ParallelRanges(threads_, tokens_.count(), cost_, [&](int64_t begin, int64_t end, int worker) {
      tokens_.ForEachElement(begin, end, [&](const StridedLoop::Offsets& at) {
        visit(at[0], at[1], Position(positions, at[2]), worker);
      });
    });
  }

 private:
  int64_t Position(const void* positions, int64_t offset) const;

  StridedLoop tokens_;
  DataType position_type_;
  int64_t table_rows_;
  int64_t cost_;
  int threads_;
};

}  // namespace infini::ops
