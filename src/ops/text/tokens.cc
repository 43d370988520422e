// Cutting strings into tokens.
#include "base/format.h"
#include "ops/text/dense.h"
#include "ops/text/libraries.h"

namespace infini::ops::text {
namespace {

using Tokens = std::vector<std::string_view>;

int64_t CharacterCount(std::string_view text) {
  return std::ranges::count_if(text, StartsCharacter);
}

// Where the character at `start` ends. It is past the text if `start` is the text's end.
size_t EndOfCharacter(std::string_view text, size_t start) {
  size_t end = start + 1;
  while (end < text.size() && !StartsCharacter(text[end])) {
    ++end;
  }
  return end;
}

// The tokens of each string of a tensor.
class TokenRows {
 public:
  template <typename Cut>
  TokenRows(const Array& input, const Cut& cut) : shape_(input.view.shape()) {
    for (const String string : Elements<String>(input)) {
      const size_t before = tokens_.size();
      cut(TextOf(string), tokens_);
      counts_.push_back(static_cast<int64_t>(tokens_.size() - before));
    }
  }

  int64_t longest() const { return counts_.empty() ? 0 : std::ranges::max(counts_); }

  Array Counts() const {
    Array counts = NewArray(DataType::kInt64, shape_);
    std::ranges::copy(counts_, Elements<int64_t>(counts).begin());
    return counts;
  }

  Array Padded(String padding, bool marks_ends, StringPool& pool) const {
    const int64_t width = longest() + (marks_ends ? 2 : 0);
    Sizes shape = shape_;
    shape.push_back(width);
    Array padded = NewArray(DataType::kString, shape);
    auto target = Elements<String>(padded).begin();
    auto token = tokens_.begin();
    for (const int64_t count : counts_) {
      const auto end_of_row = target + width;
      if (marks_ends) *target++ = pool.Intern("\x02");
      for (int64_t index = 0; index < count; ++index) {
        *target++ = pool.Intern(*token++);
      }
      if (marks_ends) *target++ = pool.Intern("\x03");
      std::fill(target, end_of_row, padding);
      target = end_of_row;
    }
    return padded;
  }

 private:
  Sizes shape_;
  Tokens tokens_;
  std::vector<int64_t> counts_;
};

void SplitAtSpace(std::string_view text, int64_t max_splits, Tokens& tokens) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  for (int64_t splits = 0; !text.empty(); ++splits) {
    text.remove_prefix(text.find_first_not_of(kSpace));
    tokens.push_back(splits < max_splits ? text.substr(0, text.find_first_of(kSpace)) : text);
    text.remove_prefix(tokens.back().size());
  }
}

void SplitAtDelimiter(std::string_view text, std::string_view delimiter, int64_t max_splits,
                      Tokens& tokens) {
  if (text.empty()) return;
  for (int64_t splits = 0; splits < max_splits; ++splits) {
    const size_t found = text.find(delimiter);
    if (found == std::string_view::npos) break;
    tokens.push_back(text.substr(0, found));
    text.remove_prefix(found + delimiter.size());
  }
  tokens.push_back(text);
}

class Tokenizer {
 public:
  explicit Tokenizer(const TokenizerSettings& settings) : min_characters_(settings.min_characters) {
    const bool is_by_character = settings.token_pattern
                                     ? settings.token_pattern == "."
                                     : settings.separators == std::vector<std::string_view>{""};
    if (is_by_character && min_characters_ > 1)
      Fail("single characters cannot be tokens of at least {} characters", min_characters_);
    if (is_by_character) return;
    if (settings.token_pattern) {
      token_pattern_.emplace(*settings.token_pattern);
      return;
    }
    for (const std::string_view separator : settings.separators) {
      separators_.emplace_back(separator);
    }
  }

  void operator()(std::string_view text, Tokens& tokens) const {
    if (token_pattern_) return AddMatches(*token_pattern_, text, tokens);
    if (!separators_.empty()) return AddSeparated(text, tokens);
    for (size_t start = 0; start < text.size(); start += tokens.back().size()) {
      tokens.push_back(text.substr(start, EndOfCharacter(text, start) - start));
    }
  }

  size_t held_bytes() const {
    size_t bytes = token_pattern_ ? token_pattern_->held_bytes() : 0;
    for (const Pattern& separator : separators_) {
      bytes += separator.held_bytes();
    }
    return bytes;
  }

 private:
  bool IsLongEnough(std::string_view token) const {
    return CharacterCount(token) >= min_characters_;
  }

  // A pattern with \C can match a part of a character.
  static std::optional<std::string_view> Find(const Pattern& pattern, std::string_view text,
                                              size_t start) {
    if (start >= text.size()) return std::nullopt;
    const std::optional<std::string_view> match = pattern.Find(text, start);
    if (!match) return match;
    for (const char* edge : {match->data(), match->data() + match->size()}) {
      if (edge != text.data() + text.size() && !StartsCharacter(*edge))
        Fail("the pattern cuts a character in two");
    }
    return match;
  }

  void AddMatches(const Pattern& pattern, std::string_view text, Tokens& tokens) const {
    size_t start = 0;
    while (const std::optional<std::string_view> match = Find(pattern, text, start)) {
      const size_t begin = match->data() - text.data();
      if (IsLongEnough(*match)) {
        tokens.push_back(*match);
        start = begin + match->size();
      } else {
        start = EndOfCharacter(text, begin);
      }
    }
  }

  void AddParts(const Pattern& separator, std::string_view text, Tokens& parts) const {
    const auto add = [&](std::string_view part) {
      if (IsLongEnough(part)) parts.push_back(part);
    };
    size_t start = 0;
    while (const std::optional<std::string_view> match = Find(separator, text, start)) {
      const size_t begin = match->data() - text.data();
      add(text.substr(start, begin - start));
      start = match->empty() ? EndOfCharacter(text, begin) : begin + match->size();
    }
    if (start < text.size()) add(text.substr(start));
  }

  // Each separator cuts what those before it have left.
  void AddSeparated(std::string_view text, Tokens& tokens) const {
    Tokens parts = {text};
    for (const Pattern& separator : separators_) {
      Tokens finer;
      for (const std::string_view part : parts) {
        AddParts(separator, part, finer);
      }
      parts = std::move(finer);
    }
    tokens.insert(tokens.end(), parts.begin(), parts.end());
  }

  int64_t min_characters_;
  // With neither, each character is a token.
  std::optional<Pattern> token_pattern_;
  std::vector<Pattern> separators_;
};

}  // namespace

TextOperator Split(std::string delimiter, std::optional<int64_t> max_splits) {
  RequireUtf8(delimiter);
  const auto cut = [delimiter = std::move(delimiter), limit = max_splits.value_or(INT64_MAX)](
                       std::string_view text, Tokens& tokens) {
    if (delimiter.empty()) return SplitAtSpace(text, limit, tokens);
    SplitAtDelimiter(text, delimiter, limit, tokens);
  };
  const auto run = [cut](const Arrays& inputs, StringPool& pool) -> Arrays {
    const TokenRows rows(inputs[0], cut);
    return {rows.Padded(nullptr, false, pool), rows.Counts()};
  };
  return {"split_strings", run};
}

TextOperator Tokenize(const TokenizerSettings& settings) {
  if (settings.token_pattern.has_value() == !settings.separators.empty())
    Fail("it needs either a pattern for tokens or separators");
  if (settings.min_characters < 1) Fail("a token must have at least one character");
  const Tokenizer tokenizer(settings);
  const auto run = [tokenizer, padding = settings.padding, marks_ends = settings.marks_ends](
                       const Arrays& inputs, StringPool& pool) -> Arrays {
    const TokenRows rows(inputs[0], tokenizer);
    return {rows.Padded(padding, marks_ends && rows.longest() > 0, pool)};
  };
  return {"tokenize", run, tokenizer.held_bytes()};
}

}  // namespace infini::ops::text
