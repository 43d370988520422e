// The operators on strings and tokens.
#include "engine/graph/text.h"

#include <algorithm>

#include "engine/onnx/lower/shared.h"

namespace infini::engine::onnx {
namespace {

Term StringInput(OnnxNode& node, size_t index) {
  const Term input = node.Input(index);
  if (input.dtype() != DataType::kString)
    Fail(Error::Kind::kType, "input {} must hold strings, but is {}", index, NameOf(input.dtype()));
  return input;
}

ValueType TokensOf(Term x) {
  ValueType type{{DataType::kString, x->info.shape}};
  if (type.info.shape) type.info.shape->push_back(Dim::Unknown());
  return type;
}

Term StringConcat(OnnxNode& node) {
  const Term first = StringInput(node, 0).Expand({node.Input(1).Shape()});
  const Term second = StringInput(node, 1).Expand({first.Shape()});
  return MapText(ops::text::Concat(), {first, second}, DataType::kString);
}

Term RegexFullMatch(OnnxNode& node) {
  if (!node.Has("pattern")) Fail("attribute \"pattern\" is missing");
  return MapText(ops::text::FullMatch(node.String("pattern", "")), {StringInput(node, 0)},
                 DataType::kBool);
}

Outputs StringSplit(OnnxNode& node) {
  const Term x = StringInput(node, 0);
  const int64_t max_splits = node.Int("maxsplit", -1);
  return ApplyText(ops::text::Split(std::string(node.String("delimiter", "")),
                                    max_splits < 0 ? std::nullopt : std::optional(max_splits)),
                   {x}, {TokensOf(x), {{DataType::kInt64, x->info.shape}}});
}

Term StringNormalizer(OnnxNode& node) {
  using ops::text::Case;
  const std::string_view action = node.Choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  Case result_case = Case::kUnchanged;
  if (action != "NONE") result_case = action == "LOWER" ? Case::kLower : Case::kUpper;
  const std::string_view locale = node.String("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az")) {
    Fail(Error::Kind::kNotSupported,
         "the locale \"{}\" has its own case of the letter I, which is not supported", locale);
  }
  const std::vector<std::string_view> stop_words = node.Strings("stopwords");
  const Term x = StringInput(node, 0);
  const Term list = x.Reshape({x.Count()});
  const ValueType type{
      {DataType::kString, stop_words.empty() ? list->info.shape : Dims{Dim::Unknown()}}};
  const Term kept =
      ApplyText(ops::text::Normalize(stop_words, node.Flag("is_case_sensitive"), result_case),
                {list}, {type})[0];
  if (stop_words.empty()) return kept.Reshape({x.Shape()});
  const Term one_row = x.Shape(0, -1).UpTo(node.List({1}), "the number of rows");
  return kept.Reshape({one_row, kept.Size(0)});
}

Term Tokenizer(OnnxNode& node) {
  const ops::text::TokenizerSettings settings{
      .token_pattern =
          node.Has("tokenexp") ? std::optional(node.String("tokenexp", "")) : std::nullopt,
      .separators = node.Strings("separators"),
      .min_characters = node.PositiveInt("mincharnum"),
      .marks_ends = node.Flag("mark"),
      .padding = Intern(node.graph(), node.String("pad_value", ""))};
  const Term x = StringInput(node, 0);
  return ApplyText(ops::text::Tokenize(settings), {x}, {TokensOf(x)})[0];
}

Term MurmurHash3(OnnxNode& node) {
  const auto seed = static_cast<uint32_t>(node.Int("seed", 0));
  const Term hashes = MapText(ops::text::Hash(seed), {node.Input(0)}, DataType::kUInt32);
  return node.Flag("positive", true) ? hashes : hashes.Cast(DataType::kInt32);
}

// Those of the lengths that the node counts. The pool lists all of one token, then all of two, and
// so on.
std::vector<ops::text::NGram> VocabularyOf(OnnxNode& node, const std::vector<int64_t>& pool,
                                           const ops::Ints& columns,
                                           const std::vector<float>& weights) {
  const int64_t shortest = node.PositiveInt("min_gram_length");
  const int64_t longest = node.PositiveInt("max_gram_length");
  if (shortest > longest) Fail("min_gram_length is above max_gram_length");
  ops::Ints starts = node.Ints("ngram_counts");
  starts.push_back(std::ssize(pool));
  if (starts[0] < 0 || !std::ranges::is_sorted(starts))
    Fail("ngram_counts must be rising positions in the pool of {} tokens", pool.size());
  std::vector<ops::text::NGram> ngrams;
  size_t listed = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    if ((starts[length] - starts[length - 1]) % length != 0)
      Fail("the pool ends within an n-gram of {} tokens", length);
    for (int64_t start = starts[length - 1]; start < starts[length]; start += length, ++listed) {
      if (length < shortest || length > longest) continue;
      if (listed >= columns.size()) Fail("ngram_indexes has fewer entries than there are n-grams");
      ngrams.push_back({{pool.begin() + start, pool.begin() + start + length},
                        columns[listed],
                        weights.empty() ? 1 : weights[listed]});
    }
  }
  return ngrams;
}

Term TfIdfVectorizer(OnnxNode& node) {
  const Term x = node.Input(0);
  const bool has_strings = x.dtype() == DataType::kString;
  if (!has_strings && !IsInteger(x.dtype()))
    Fail(Error::Kind::kType, "the tokens must be strings or integers, not {}", NameOf(x.dtype()));
  const Term pool = has_strings ? AsCodes(StringList(node.graph(), node.Strings("pool_strings")))
                                : Term(node.graph().Integers(node.Ints("pool_int64s")));
  const ops::Ints columns = node.Ints("ngram_indexes");
  if (columns.empty() || std::ranges::max(columns) >= INT32_MAX)
    Fail("ngram_indexes is missing, empty or out of range");
  const int64_t width = std::ranges::max(columns) + 1;
  const std::string_view mode = node.Choice("mode", {"TF", "IDF", "TFIDF"});
  std::vector<float> weights = node.Floats("weights");
  if (mode == "TF") weights.clear();
  if (!weights.empty() && weights.size() != columns.size())
    Fail("there are {} weights for {} n-grams", weights.size(), columns.size());
  ops::TextOperator count =
      ops::text::CountNGrams(VocabularyOf(node, ElementsOf<int64_t>(pool), columns, weights), width,
                             node.Int("max_skip_count"), mode == "IDF");

  const Term tokens = x->rank() == 0 ? x.Unsqueeze({0}) : x;
  const Term rows =
      AsCodes(tokens).Cast(DataType::kInt64).Reshape({tokens.Count(0, -1), tokens.Size(-1)});
  const ValueType type{{DataType::kFloat32, Dims{rows->info.shape.value()[0], width}}};
  return ApplyText(std::move(count), {rows}, {type})[0].Reshape({tokens.Shape(0, -1), width});
}

}  // namespace

void AddTextLowerings(Lowerings& lowerings) {
  lowerings.insert({
      {"RegexFullMatch", RegexFullMatch},
      {"StringConcat", StringConcat},
      {"StringNormalizer", StringNormalizer},
      {"StringSplit", StringSplit},
      {"TfIdfVectorizer", TfIdfVectorizer},
      {"com.microsoft.MurmurHash3", MurmurHash3},
      {"com.microsoft.Tokenizer", Tokenizer},
  });
}

}  // namespace infini::engine::onnx
