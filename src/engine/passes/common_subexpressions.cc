#include "engine/passes/common_subexpressions.h"

#include <span>
#include <unordered_map>

#include "engine/graph/byte_key.h"

namespace infini::engine {
namespace {

// Exporters repeat small constants too, so those count by their contents.
constexpr size_t kMaxComparedBytes = 64;

void AddInput(ByteKey& key, const Value* input) {
  const ops::Tensor* constant =
      input != nullptr && input->constant ? &input->constant->view : nullptr;
  const size_t bytes = constant != nullptr ? constant->numel() * constant->element_size() : 0;
  const bool by_contents = bytes > 0 && bytes <= kMaxComparedBytes && constant->IsContiguous();
  key.Add(by_contents);
  if (!by_contents) return key.Add(reinterpret_cast<uintptr_t>(input));
  key.Add(constant->dtype());
  key.Add(constant->shape());
  key.Add(std::span(static_cast<const char*>(constant->data()), bytes));
}

// Equal only for nodes with equal results.
std::string KeyOfResult(const Node& node) {
  ByteKey key(node.op, node.attributes);
  for (const Value* input : node.inputs) {
    AddInput(key, input);
  }
  return std::move(key).Take();
}

}  // namespace

void EliminateCommonSubexpressions(Graph& graph) {
  std::unordered_map<std::string, const Node*> firsts;
  for (Node& node : graph.nodes()) {
    Graph::Refresh(node);
    if (node.control || node.outputs.size() > 1 || node.op->has_effects) continue;
    const auto [first, is_new] = firsts.try_emplace(KeyOfResult(node), &node);
    if (!is_new) graph.Replace(node.outputs[0], first->second->outputs[0]);
  }
  graph.Compact();
}

}  // namespace infini::engine
