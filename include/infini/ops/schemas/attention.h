// Attention, rotary embedding and the KV cache.
#pragma once

#include <algorithm>
#include <cstdint>

#include "infini/ops/bad_data.h"
#include "infini/ops/schemas/schema.h"

namespace infini::schema {

// Beside what the function of this name documents:
//   first_keys, end_keys  A query sees only the keys from first up to end, as in a sliding window.
//                         They are int64, broadcast to [..., heads, S, 1], and may lie outside 0 to
//                         T.
//   broadcast             The result has the shape that two matmuls and an addition would give,
//   with
//                         each head of key and value counted `repeats` times.
//   zero_masked_rows      If false, a row that the mask hides wholly is NaN, as in a softmax.
//   drop_nan_weights      NaN in the softmax counts as 0.
// A kernel reads all of this from ops::AttentionHeads.
struct Attention {
  static constexpr const char* kName = "attention";
  enum Input : std::size_t { kQuery, kKey, kValue, kMask, kFirstKeys, kEndKeys };
  static Parameters Inputs() {
    return {{"query"},           {"key"}, {"value"}, Optional("mask"), Optional("first_keys"),
            Optional("end_keys")};
  }
};

// With positions, the tables have a row per position and a column per pair of elements. Without,
// they have a column per element, and broadcast with the input along the other axes.
struct Rope {
  static constexpr const char* kName = "rope";
  enum Input : std::size_t { kInput, kPositions, kCos, kSin };
  static Parameters Inputs() { return {{"input"}, Optional("positions"), {"cos"}, {"sin"}}; }
};

struct ExtendCache {
  static constexpr const char* kName = "extend_cache";
  enum Input : std::size_t { kPast, kNew, kStarts, kLength };
  static Parameters Inputs() { return {{"past"}, {"new"}, {"starts"}, ShapeOperand("length")}; }

  // The axis of the cache's entries.
  static constexpr std::size_t kAxis = 2;

  // A later start would leave a gap after the past entries, or put new ones beyond the length.
  static std::int64_t LastStart(const ops::Problem& problem) {
    return std::min(problem.input(kPast).shape()[kAxis],
                    problem.input(kLength).values[0] - problem.input(kNew).shape()[kAxis]);
  }

  [[noreturn]] static void RefuseStart(std::int64_t start, std::int64_t last) {
    ops::RefuseOutOfRange("a past length", start, last);
  }
};

}  // namespace infini::schema

namespace infini::ops {

// An attention problem as a batch of heads.
struct INFINI_API AttentionHeads {
  // Where each head's matrix starts, and the strides within it.
  struct Matrices {
    Layout starts;
    std::int64_t row_step;
    std::int64_t column_step;

    std::int64_t RowOffset(std::int64_t head, std::int64_t row) const {
      return starts.OffsetOf(head) + row * row_step;
    }
  };

  struct KeyRange {
    std::int64_t begin;
    std::int64_t end;

    std::int64_t size() const { return end - begin; }
  };

  explicit AttentionHeads(const Problem& problem);

  std::int64_t count() const { return output.starts.count(); }
  // How many keys, from the first on, causality lets a query attend to.
  std::int64_t VisibleKeys(std::int64_t row) const {
    return is_causal ? keys - queries + row + 1 : keys;
  }
  // The same within the query's range, if it has one. These two read host memory.
  KeyRange KeysOf(const Arguments& arguments, std::int64_t head, std::int64_t row) const;
  // Whether the query gives zeros, since it is left with no key.
  bool HasNoKey(const Arguments& arguments, std::int64_t head, std::int64_t row) const;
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
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t key_size;
  std::int64_t value_size;
  std::int64_t group;  // How many neighbouring heads share their keys and values (GQA).
  double scale;
  DataType mask_type = DataType::kBool;
  bool is_causal = false;
  bool has_ranges = false;
  bool zeroes_masked_rows = false;  // Otherwise they are NaN, as in a softmax.
  bool drops_nan_weights = false;
};

}  // namespace infini::ops
