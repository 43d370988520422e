// What serves a language model in batches: sequences whose lengths are data, and sampling.
#pragma once

#include <cstdint>
#include <string>

#include "infini/ops/schemas/schema.h"

namespace infini::schema {

// Every spelling of attention for a batch of sequences is a view of this operator, for decode or
// prefill and for paged, dense or packed keys.
//   query         [tokens, heads, D]
//   key, value    [blocks, block size, key heads, D or E], which may have 16 bits beside float32.
//   key_ends      [N]. A sequence's queries stand at its last positions.
//   block_tables  [N, most blocks]. Without it, sequence s lies in block s.
//   query_starts  [N + 1], from 0. Without it, each sequence has tokens / N queries. Tokens beyond
//                 the last start are padding.
//   slopes        float32 [heads] or [N, heads], for ALiBi.
//   key_begins    [N]. Without it, the keys begin at position 0.
// The query at position p sees the keys from p - left to p + right, and -1 is no bound. What no
// query sees is never read, in the caches or in a table. The second output is the logarithm of the
// softmax's sum, as float32 [tokens, heads]. A query without a key gives zeros, and +inf there.
struct PagedAttention {
  static constexpr const char* kName = "paged_attention";
  enum Input : std::size_t { kQuery, kKey, kValue, kEnds, kTables, kStarts, kSlopes, kBegins };
  static Parameters Inputs() {
    return {{"query"},
            {"key"},
            {"value"},
            {"key_ends"},
            Optional("block_tables"),
            Optional("query_starts"),
            Optional("slopes"),
            Optional("key_begins")};
  }
};

// The cache [blocks, block size, ...], with each of the entries [tokens, ...] in its slot, counted
// across the blocks. An entry whose slot is negative is skipped.
struct WriteCache {
  static constexpr const char* kName = "write_cache";
  enum Input : std::size_t { kCache, kEntries, kSlots };
  static Parameters Inputs() { return {{"cache"}, {"entries"}, {"slot_mapping"}}; }
};

// A layer that carries a state along each sequence. Input 0 is [batch, length, ...].
//   states   [pool, ...]
//   starts   [N + 1], from 0, for a batch of 1. Without it, each row of the batch is a sequence.
//            Tokens beyond the last start give zeros.
//   sources  [N], the state that each sequence starts from. Without it, sequence s takes state s.
//   targets  [N]. With it, the second output is the pool, with the final states at these places.
//            Without it, that output is the N final states.
struct StatefulLayer {
  enum Input : std::size_t { kInput, kStates, kStarts, kSources, kTargets, kFirstOwnInput };
  static Parameters Inputs(const Parameters& own) {
    Parameters all = {{"input"},
                      {"states"},
                      Optional("cu_seqlens"),
                      Optional("initial_state_indices"),
                      Optional("final_state_indices")};
    all.insert(all.end(), own.begin(), own.end());
    return all;
  }
};

// The input is [batch, length, channels], and the weight [channels, K]. A state is the last K - 1
// inputs, as [channels, K - 1].
struct CausalConv : StatefulLayer {
  static constexpr const char* kName = "causal_conv";
  static constexpr std::size_t kWeight = kFirstOwnInput;
  static constexpr std::size_t kBias = kFirstOwnInput + 1;
  static Parameters Inputs() { return StatefulLayer::Inputs({{"weight"}, Optional("bias")}); }
};

// The input is the values, [batch, length, heads, E]. Queries and keys are [batch, length, key
// heads, D], the gates g and beta [batch, length, heads], and a state S is [heads, E, D]. A token
// does S *= exp(g), then S += beta * (v - S @ k) @ k.T, and gives S @ q / sqrt(D). With
// "normalize", q and k are first divided by sqrt(their sum of squares + kEpsilon).
struct GatedDeltaRule : StatefulLayer {
  static constexpr const char* kName = "gated_delta_rule";
  static constexpr std::size_t kQuery = kFirstOwnInput;
  static constexpr std::size_t kKey = kFirstOwnInput + 1;
  static constexpr std::size_t kDecay = kFirstOwnInput + 2;
  static constexpr std::size_t kBeta = kFirstOwnInput + 3;
  static constexpr double kEpsilon = 1e-6;
  static Parameters Inputs() { return StatefulLayer::Inputs({{"q"}, {"k"}, {"g"}, {"beta"}}); }
};

// A token for each row of logits [rows, vocabulary]. The settings are [rows]: top_k is int64, and
// the rest float64. A top_k that is not from 1 to the vocabulary keeps all. From the likeliest
// token down, the result is the first at which the probabilities reach uniform * limit. The
// attribute "filter" chooses that limit.
struct Sample {
  static constexpr const char* kName = "sample";
  enum Input : std::size_t { kLogits, kUniform, kTopP, kTopK, kTemperature };
  static Parameters Inputs() {
    return {{"logits"}, {"uniform"}, {"top_p"}, {"top_k"}, {"temperature"}};
  }

  // In the order of the attribute's values: "clip", "top_k_first" and "joint".
  enum class Filter {
    kClip,       // The smaller of top_p and the sum of the top k.
    kTopKFirst,  // The sum of the fewest tokens that reach top_p times the sum of the top k.
    kJoint,      // The sum of the fewest that reach top_p, or of the top k if that is less.
  };
  INFINI_API static Filter FilterOf(const ops::Attributes& attributes);

  enum class Fault { kNan, kNoToken, kInfinity, kTopP };
  [[noreturn]] INFINI_API static void Refuse(Fault fault);
};

// Lists the positions of experts [n] by rising expert, each expert's in whole blocks of
// "block_size" that are padded with n. The outputs are int32: that list, of "length"; the expert of
// each block, of "blocks", and -1 after the last; and the used length, as [1]. A negative expert is
// left out. None may reach "experts".
struct SortByExpert {
  static constexpr const char* kName = "sort_by_expert";
};

}  // namespace infini::schema

namespace infini::ops {

// The sizes and settings of a paged_attention problem.
struct INFINI_API PagedGeometry {
  enum class Fault { kStart, kEnd, kBegin, kFewKeys, kBlock };

  explicit PagedGeometry(const Problem& problem);

  [[noreturn]] void Refuse(Fault fault, std::int64_t value, std::int64_t limit) const;

  std::int64_t sequences;
  std::int64_t tokens;
  std::int64_t heads;
  std::int64_t key_heads;
  std::int64_t key_size;
  std::int64_t value_size;
  std::int64_t blocks;
  std::int64_t block_size;
  std::int64_t most_keys;
  std::int64_t left;  // These two are never negative, and overflow no position.
  std::int64_t right;
  double scale;
  double softcap;          // Unless it is 0, a score s becomes softcap * tanh(s / softcap).
  bool keys_hold_queries;  // A sequence with fewer keys than queries, but some, is an error.
  Layout slopes;           // As [N, heads].

 private:
  Attributes attributes_;
};

// The sequences of a StatefulLayer.
struct INFINI_API StateGeometry {
  enum class Fault { kStart, kSource, kTarget, kSharedTarget };

  explicit StateGeometry(const Problem& problem);

  [[noreturn]] static void Refuse(Fault fault, std::int64_t value, std::int64_t limit);

  std::int64_t sequences;
  std::int64_t length;
  std::int64_t pool;
};

// For the starts of sequences, which must rise from 0.
[[noreturn]] INFINI_API void RefuseSequenceStart(const std::string& name, std::int64_t start,
                                                 std::int64_t tokens);

}  // namespace infini::ops
