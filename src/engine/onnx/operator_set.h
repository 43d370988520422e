// What a model's nodes mean: a lowering, or one of the model's own functions.
#pragma once

#include <map>
#include <tuple>

#include "engine/onnx/lowering.h"

namespace infini::engine::onnx {

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 29;
// A small file can describe exponentially many.
inline constexpr int64_t kMaxInlinedNodes = 2'000'000;

// Throws Error for one that is missing or not supported.
void CheckOpset(std::optional<int64_t> opset);
[[noreturn]] void RefuseNesting();

class OperatorSet {
 public:
  // Throws Error that lists all unknown operators, or for a function that calls itself, or for a
  // model beyond the limits. It takes time in proportion to the file.
  explicit OperatorSet(const ModelProto& model);

  // Null unless the node calls a function of the model.
  const FunctionProto* FunctionOf(const NodeProto& node) const;
  // Null if there is none.
  static const Lowering* LoweringOf(const NodeProto& node);

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;

  std::map<Key, const FunctionProto*> functions_;
};

}  // namespace infini::engine::onnx
