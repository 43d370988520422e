#pragma once

#include "infini/ops/kernel.h"

namespace infini::ops {

// An attention problem as a batch of heads.
struct INFINI_API AttentionHeads {
  enum Input : size_t { kQuery, kKey, kValue, kMask, kFirstKeys, kEndKeys };

  // Where each head's matrix starts, and the strides within it.
  struct Matrices {
    Layout starts;
    int64_t row_step;
    int64_t column_step;

    int64_t RowOffset(int64_t head, int64_t row) const {
      return starts.OffsetOf(head) + row * row_step;
    }
  };

  struct KeyRange {
    int64_t begin;
    int64_t end;

    int64_t size() const { return end - begin; }
  };

  // For attention, ranged_attention or broadcast_attention.
  explicit AttentionHeads(const Problem& problem);

  int64_t count() const { return output.starts.count(); }
  // How many keys, from the first on, causality lets a query attend to.
  int64_t VisibleKeys(int64_t row) const { return is_causal ? keys - queries + row + 1 : keys; }
  // The same within the query's range, if it has one. These two read host memory.
  KeyRange KeysOf(const Arguments& arguments, int64_t head, int64_t row) const;
  // Whether the query gives zeros, since it is left with no key.
  bool HasNoKey(const Arguments& arguments, int64_t head, int64_t row) const;
  // The part of the scale to apply before the product, lest that overflow where the scores do not.
  // It is a power of two, so it changes no rounding.
  double QueryFactor() const;

  Matrices query;
  Matrices key;
  Matrices value;
  Matrices mask;
  Matrices first_keys;
  Matrices end_keys;
  Matrices output;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  double scale;
  DataType mask_type = DataType::kBool;
  bool is_causal = false;
  bool has_ranges = false;
  bool zeroes_masked_rows = false;  // Otherwise they are NaN, as in a softmax.
  bool drops_nan_weights = false;

 private:
  void SetGroupedHeads(const Problem& problem);
  void SetBroadcastHeads(const Problem& problem);
};

}  // namespace infini::ops
