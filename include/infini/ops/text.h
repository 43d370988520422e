// Strings, and the operators that read them. These run on the host and allocate their results,
// whose sizes depend on the text. Operators that only move elements take strings like any type.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "infini/export.h"
#include "infini/ops/evaluate.h"

namespace infini::ops {

// An element of DataType::kString. It is UTF-8, and null is the empty string.
using String = const std::string*;

inline std::string_view TextOf(String string) {
  return string != nullptr ? *string : std::string_view();
}

// Throws Error, with the position of the first bad byte.
INFINI_API void RequireUtf8(std::string_view text);

// Owns one copy of each string, so that its strings are equal only if their addresses are.
class INFINI_API StringPool {
 public:
  // It shares the strings of `parent`, which must not change any more.
  explicit StringPool(std::shared_ptr<const StringPool> parent = nullptr)
      : parent_(std::move(parent)) {}
  StringPool(const StringPool&) = delete;
  StringPool& operator=(const StringPool&) = delete;

  // The text must be valid UTF-8.
  String Intern(std::string_view text);

 private:
  String Find(std::string_view text) const;

  std::shared_ptr<const StringPool> parent_;
  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, String> by_text_;
};

// Tensors are dense, and their strings are those of the pool. Any thread may run it.
struct TextOperator {
  std::string name;
  std::function<std::vector<Array>(const std::vector<Array>& inputs, StringPool& pool)> run;
  std::size_t held_bytes = 0;  // An estimate.
};

// Each throws Error for bad settings. Patterns have RE2's syntax, and match in linear time.
namespace text {

// Of two tensors of one shape.
INFINI_API TextOperator Concat();
// Whether the whole of each string matches.
INFINI_API TextOperator FullMatch(std::string_view pattern);
// For each string, an int64 that sorts as it does.
INFINI_API TextOperator SortKeys();
// To float64, int64 or uint64. A string that is no number is an error.
INFINI_API TextOperator ParseNumbers(DataType to);
// From those three types. A float keeps 8 digits.
INFINI_API TextOperator FormatNumbers();
// Takes categories, as strings or int64, and for each whether it is known. It gives the latter, and
// its Error names the first that is not.
INFINI_API TextOperator RequireKnown();
// MurmurHash3's 32 bits, as uint32, of each string or of the bytes of each number.
INFINI_API TextOperator Hash(std::uint32_t seed);

enum class Case { kUnchanged, kLower, kUpper };

// Drops the stop words from a list, and changes the case of the rest. If none is left, it gives one
// empty string.
INFINI_API TextOperator Normalize(const std::vector<std::string_view>& stop_words,
                                  bool is_case_sensitive, Case result_case);

// Gives the parts of each string along a new last axis, padded with empty strings, and their
// counts. An empty delimiter stands for any run of white space.
INFINI_API TextOperator Split(std::string delimiter, std::optional<std::int64_t> max_splits);

struct TokenizerSettings {
  // Tokens are the matches of the one, or else what lies between those of the others.
  std::optional<std::string_view> token_pattern;
  std::vector<std::string_view> separators;
  std::int64_t min_characters = 1;
  bool marks_ends = false;  // With U+0002 and U+0003, unless no string has a token.
  String padding = nullptr;
};
// Gives the tokens of each string along a new last axis.
INFINI_API TextOperator Tokenize(const TokenizerSettings& settings);

struct NGram {
  std::vector<std::int64_t> tokens;
  std::int64_t column;
  float weight = 1;
};
// From int64 [rows, tokens] to float32 [rows, columns]: each n-gram's weight, for every time that
// it occurs or just once. Between its tokens, the same number of others, up to `max_skip`, may lie.
INFINI_API TextOperator CountNGrams(const std::vector<NGram>& ngrams, std::int64_t columns,
                                    std::int64_t max_skip, bool counts_once);

}  // namespace text
}  // namespace infini::ops
