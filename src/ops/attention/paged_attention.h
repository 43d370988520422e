// Attention for a batch of sequences whose lengths are data, over a cache in blocks. Every
// spelling of it, for decode or prefill and for paged or dense caches, is a view of this operator.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "infini/ops/schemas/schema.h"

namespace infini::ops {

//   query         [tokens, heads, D]
//   key, value    [blocks, block size, key heads, D or E]
//   seq_lens      [N], the keys of each sequence. Its queries are its last tokens.
//   block_tables  [N, most blocks]. Without it, sequence s lies in block s.
//   query_starts  [N + 1], from 0. Without it, each sequence has tokens / N queries. Tokens beyond
//                 the last start are padding, and give zeros.
//   slopes        float32 [heads], for ALiBi.
// What a sequence does not cover is never read, in the caches or in its table.
struct PagedHeads {
  static constexpr const char* kName = "paged_attention";
  enum Input : size_t { kQuery, kKey, kValue, kLengths, kTables, kStarts, kSlopes };

  struct Sequence {
    int64_t index;
    int64_t first_token;
    int64_t queries;
    int64_t keys;

    // It sees the keys up to its own position.
    int64_t KeysSeenBy(int64_t query) const { return keys == 0 ? 0 : keys - queries + query + 1; }
  };

  explicit PagedHeads(const Problem& problem);

  // Throws Error for a start, a length or a block that is out of range. The rest rely on it.
  void Check(const Arguments& arguments) const;
  Sequence SequenceAt(const Arguments& arguments, int64_t index) const;
  int64_t BlockOf(const Arguments& arguments, int64_t sequence, int64_t position) const;
  float SlopeOf(const Arguments& arguments, int64_t head) const;
  // In float64, for one query and head. `scratch` has room for most_keys and value_size numbers.
  void ComputeRow(const Arguments& arguments, const Sequence& sequence, int64_t query, int64_t head,
                  double* scratch) const;
  void ZeroPadding(const Arguments& arguments) const;

  const Sizes& StridesOf(Input input) const { return inputs[input].value().strides(); }

  std::vector<std::optional<Operand>> inputs;
  Operand output;
  int64_t sequences;
  int64_t tokens;
  int64_t heads;
  int64_t key_heads;
  int64_t key_size;
  int64_t value_size;
  int64_t block_size;
  int64_t most_keys;
  double scale;

 private:
  int64_t IntegerAt(const Arguments& arguments, Input input, int64_t row, int64_t column = 0) const;
};

}  // namespace infini::ops
