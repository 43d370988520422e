#pragma once

#include "infini/ops/kernel.h"

namespace infini::ops {

// An attention problem as a batch of heads.
struct INFINI_API AttentionHeads {
  enum Input : size_t { kQuery, kKey, kValue, kMask };

  // Where each head's matrix starts, and the strides within it.
  struct Matrices {
    Layout starts;
    int64_t row_step;
    int64_t column_step;
  };

  // For attention or broadcast_attention.
  explicit AttentionHeads(const Problem& problem);

  int64_t count() const { return output.starts.count(); }
  // How many keys, from the first on, a query attends to.
  int64_t VisibleKeys(int64_t row) const { return is_causal ? keys - queries + row + 1 : keys; }

  Matrices query;
  Matrices key;
  Matrices value;
  Matrices mask;
  Matrices output;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  double scale;
  bool is_causal = false;
  bool drops_nan_weights = false;

 private:
  void SetGroupedHeads(const Problem& problem);
  void SetBroadcastHeads(const Problem& problem);
};

}  // namespace infini::ops
