#include "engine/passes/common_subexpressions.h"

#include <unordered_map>

#include "engine/graph/byte_key.h"

namespace infini::engine {
namespace {

void AddInput(ByteKey& key, const Value* input) {
  const bool is_constant = input != nullptr && input->constant;
  key.Add(is_constant);
  if (!is_constant) return key.Add(reinterpret_cast<uintptr_t>(input));
  key.Add(input->constant->Key());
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
