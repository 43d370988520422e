// Operators on whole strings.
#include <bit>
#include <cstring>
#include <unordered_set>

#include "base/format.h"
#include "ops/text/dense.h"
#include "ops/text/libraries.h"

namespace infini::ops::text {
namespace {

uint32_t MurmurHash3(std::string_view bytes, uint32_t seed) {
  uint32_t hash = seed;
  for (size_t start = 0; start < bytes.size(); start += sizeof(uint32_t)) {
    const std::string_view part = bytes.substr(start, sizeof(uint32_t));
    uint32_t word = 0;
    std::memcpy(&word, part.data(), part.size());
    hash ^= std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U;
    if (part.size() == sizeof(uint32_t)) hash = std::rotl(hash, 13) * 5 + 0xe6546b64U;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ (hash >> 16)) * 0x85ebca6bU;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35U;
  return hash ^ (hash >> 16);
}

}  // namespace

std::string Quoted(String string) {
  constexpr size_t kShownBytes = 80;
  const std::string_view text = TextOf(string);
  size_t end = std::min({text.size(), text.find('\0'), kShownBytes});
  while (end < text.size() && !StartsCharacter(text[end])) {
    --end;
  }
  return Format("\"{}\"{}", text.substr(0, end), end < text.size() ? "..." : "");
}

TextOperator RequireKnown() {
  const auto run = [](const Arrays& inputs, StringPool&) -> Arrays {
    const std::span<uint8_t> known = Elements<uint8_t>(inputs[1]);
    const size_t first = std::ranges::find(known, 0) - known.begin();
    if (first == known.size()) return {Array::CopyOf(inputs[1].view)};
    Fail("the category {} is not among those that the model knows",
         inputs[0].view.dtype() == DataType::kString
             ? Quoted(Elements<String>(inputs[0])[first])
             : std::to_string(Elements<int64_t>(inputs[0])[first]));
  };
  return {"require_known", run};
}

TextOperator Concat() {
  const auto run = [](const Arrays& inputs, StringPool& pool) -> Arrays {
    const Array joined = NewArray(DataType::kString, inputs[0].view.shape());
    const auto join = [&](String first, String second) {
      return pool.Intern(std::string(TextOf(first)).append(TextOf(second)));
    };
    std::ranges::transform(Elements<String>(inputs[0]), Elements<String>(inputs[1]),
                           Elements<String>(joined).begin(), join);
    return {joined};
  };
  return {"concat_strings", run};
}

TextOperator FullMatch(std::string_view pattern) {
  const Pattern compiled(pattern);
  const auto run = [compiled](const Arrays& inputs, StringPool&) -> Arrays {
    return {Mapped<String>(inputs[0], DataType::kBool,
                           [&](String string) { return compiled.MatchesAll(TextOf(string)); })};
  };
  return {"match_strings", run, compiled.held_bytes()};
}

TextOperator SortKeys() {
  const auto run = [](const Arrays& inputs, StringPool&) -> Arrays {
    const std::span<String> strings = Elements<String>(inputs[0]);
    std::vector<String> sorted(strings.begin(), strings.end());
    std::ranges::sort(sorted, {}, TextOf);
    return {Mapped<String>(inputs[0], DataType::kInt64, [&](String string) -> int64_t {
      return std::ranges::lower_bound(sorted, TextOf(string), {}, TextOf) - sorted.begin();
    })};
  };
  return {"sort_keys", run};
}

TextOperator Hash(uint32_t seed) {
  const auto run = [seed](const Arrays& inputs, StringPool&) -> Arrays {
    const Tensor& input = inputs[0].view;
    if (input.dtype() == DataType::kString) {
      return {Mapped<String>(inputs[0], DataType::kUInt32,
                             [&](String string) { return MurmurHash3(TextOf(string), seed); })};
    }
    const Array hashes = NewArray(DataType::kUInt32, input.shape());
    const auto* next = static_cast<const char*>(input.data());
    for (uint32_t& hash : Elements<uint32_t>(hashes)) {
      hash = MurmurHash3({next, input.element_size()}, seed);
      next += input.element_size();
    }
    return {hashes};
  };
  return {"hash", run};
}

TextOperator Normalize(const std::vector<std::string_view>& stop_words, bool is_case_sensitive,
                       Case result_case) {
  const Case compared_case = is_case_sensitive ? Case::kUnchanged : Case::kLower;
  std::unordered_set<std::string> dropped;
  for (const std::string_view word : stop_words) {
    RequireUtf8(word);
    dropped.insert(WithCase(word, compared_case));
  }
  const auto run = [=](const Arrays& inputs, StringPool& pool) -> Arrays {
    std::vector<String> kept;
    for (const String string : Elements<String>(inputs[0])) {
      if (!dropped.empty() && dropped.contains(WithCase(TextOf(string), compared_case))) continue;
      kept.push_back(pool.Intern(WithCase(TextOf(string), result_case)));
    }
    if (kept.empty() && inputs[0].view.numel() > 0) kept.push_back(nullptr);
    const Array result = NewArray(DataType::kString, {std::ssize(kept)});
    std::ranges::copy(kept, Elements<String>(result).begin());
    return {result};
  };
  return {"normalize_strings", run};
}

}  // namespace infini::ops::text
