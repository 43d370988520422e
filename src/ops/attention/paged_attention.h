// What the CPU's kernels of paged_attention share.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "infini/ops/schemas/serving.h"

namespace infini::ops {

struct PagedHeads : schema::PagedAttention, PagedGeometry {
  struct Sequence {
    int64_t index;
    int64_t first_token;
    int64_t queries;
    int64_t begin;  // Of its keys.
    int64_t end;

    int64_t PositionOf(int64_t query) const { return end - queries + query; }
  };

  struct Keys {
    int64_t begin;
    int64_t end;

    int64_t size() const { return end - begin; }
  };

  explicit PagedHeads(const Problem& problem);

  // Those that any query from the first to the last sees.
  Keys KeysOf(const Sequence& sequence, int64_t first_query, int64_t last_query) const {
    const int64_t begin = std::max(sequence.PositionOf(first_query) - left, sequence.begin);
    return {begin, std::clamp(sequence.PositionOf(last_query) + right + 1, begin, sequence.end)};
  }

  // Throws Error for a start, a length or a block that is out of range. The rest rely on it.
  void Check(const Arguments& arguments) const;
  Sequence SequenceAt(const Arguments& arguments, int64_t index) const;
  int64_t BlockOf(const Arguments& arguments, int64_t sequence, int64_t position) const;
  float SlopeOf(const Arguments& arguments, int64_t sequence, int64_t head) const;
  // In float64, for one query and head. `scratch` has room for most_keys and value_size numbers.
  void ComputeRow(const Arguments& arguments, const Sequence& sequence, int64_t query, int64_t head,
                  double* scratch) const;
  void StoreLogSum(const Arguments& arguments, int64_t token, int64_t head, double value) const;
  void FillPadding(const Arguments& arguments) const;

  const Sizes& StridesOf(Input input) const { return inputs[input].value().strides(); }

  std::vector<std::optional<Operand>> inputs;
  Operand output;
  Sizes log_sum_strides;
  DataType cache_type;

 private:
  int64_t IntegerAt(const Arguments& arguments, Input input, int64_t row, int64_t column = 0) const;
};

}  // namespace infini::ops
