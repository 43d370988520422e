// Counting the n-grams of a vocabulary.
#include <unordered_map>

#include "base/format.h"
#include "ops/text/dense.h"

namespace infini::ops::text {
namespace {

// A node stands for the n-grams that start with the tokens on the way to it.
class NGramTrie {
 public:
  NGramTrie(const std::vector<NGram>& ngrams, int64_t columns, bool counts_once)
      : counts_once_(counts_once) {
    for (const NGram& ngram : ngrams) {
      if (ngram.column < 0 || ngram.column >= columns)
        Fail("an n-gram has column {}, but there are {}", ngram.column, columns);
      size_t node = kRoot;
      for (const int64_t token : ngram.tokens) {
        node = children_.try_emplace({node, token}, children_.size() + 1).first->second;
      }
      entries_.resize(children_.size() + 1);
      if (entries_[node]) Fail("the vocabulary holds an n-gram twice");
      entries_[node] = {ngram.column, ngram.weight};
    }
  }

  void Count(std::span<const int64_t> tokens, int64_t max_skip, float* counts) const {
    for (size_t first = 0; first < tokens.size(); ++first) {
      const size_t head = Visit(kRoot, tokens[first], counts);
      if (head == kRoot) continue;
      const size_t widest = std::min<size_t>(max_skip, tokens.size() - first) + 1;
      for (size_t step = 1; step <= widest; ++step) {
        size_t node = head;
        for (size_t next = first + step; next < tokens.size() && node != kRoot; next += step) {
          node = Visit(node, tokens[next], counts);
        }
      }
    }
  }

  size_t held_bytes() const {
    constexpr size_t kBytesPerNode = 64;
    return kBytesPerNode * children_.size();
  }

 private:
  static constexpr size_t kRoot = 0;

  struct Entry {
    int64_t column;
    float weight;
  };

  using Edge = std::pair<size_t, int64_t>;
  struct EdgeHash {
    size_t operator()(const Edge& edge) const noexcept {
      return edge.first * 0x9e3779b97f4a7c15U + static_cast<size_t>(edge.second);
    }
  };

  // Counts the n-gram that ends with the token. Gives its node, or the root if there is none.
  size_t Visit(size_t parent, int64_t token, float* counts) const {
    const auto found = children_.find({parent, token});
    if (found == children_.end()) return kRoot;
    if (const std::optional<Entry>& entry = entries_[found->second])
      counts[entry->column] = entry->weight + (counts_once_ ? 0 : counts[entry->column]);
    return found->second;
  }

  std::unordered_map<Edge, size_t, EdgeHash> children_;
  std::vector<std::optional<Entry>> entries_;  // By node.
  bool counts_once_;
};

}  // namespace

TextOperator CountNGrams(const std::vector<NGram>& ngrams, int64_t columns, int64_t max_skip,
                         bool counts_once) {
  if (max_skip < 0) Fail("the number of tokens to skip must not be negative, but is {}", max_skip);
  const auto trie = std::make_shared<const NGramTrie>(ngrams, columns, counts_once);
  const auto run = [=](const Arrays& inputs, StringPool&) -> Arrays {
    const Sizes shape = inputs[0].view.shape();
    const Array counts = NewArray(DataType::kFloat32, {shape[0], columns});
    std::ranges::fill(Elements<float>(counts), 0.0F);
    for (int64_t row = 0; row < shape[0]; ++row) {
      trie->Count(Elements<const int64_t>(inputs[0]).subspan(row * shape[1], shape[1]), max_skip,
                  Elements<float>(counts).data() + row * columns);
    }
    return {counts};
  };
  return {"count_ngrams", run, trie->held_bytes()};
}

}  // namespace infini::ops::text
