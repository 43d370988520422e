#include "engine/passes/half_caches.h"

#include "engine/passes/rules.h"
#include "infini/ops/schemas/attention.h"

namespace infini::engine {
namespace {

// This bounds the recursion.
constexpr int kMaxViews = 8;

// The same elements in a 16-bit float, if `value` is views of a cast from one.
Value* BeforeWidening(Graph& graph, const Value* value, int views_left = kMaxViews) {
  const Node* node = value->producer;
  if (node == nullptr || node->control || value->dtype() != DataType::kFloat32) return nullptr;
  if (node->Is("cast")) return IsHalf(InputOf(*node)->dtype()) ? InputOf(*node) : nullptr;
  if (!node->op->view || views_left == 0) return nullptr;
  Value* source = BeforeWidening(graph, InputOf(*node), views_left - 1);
  return source != nullptr ? WithInput(graph, *node, schema::Unary::kInput, source) : nullptr;
}

Value* WithHalfCache(Graph& graph, const Node& node) {
  using enum schema::Attention::Input;
  std::vector<Value*> inputs = node.inputs;
  for (const size_t index : {kKey, kValue}) {
    inputs[index] = BeforeWidening(graph, inputs[index]);
    if (inputs[index] == nullptr) return nullptr;
  }
  if (inputs[kKey]->dtype() != inputs[kValue]->dtype()) return nullptr;
  return graph.Apply(node.op->name, inputs, node.attributes);
}

}  // namespace

void ReadHalfCachesInPlace(Graph& graph, const KernelCheck& has_own_kernel) {
  ForEachGraph(graph, [&](Graph& each) {
    for (auto node = each.nodes().begin(); node != each.nodes().end(); ++node) {
      if (node->is_dead) continue;
      Graph::Refresh(*node);
      if (!node->Is("attention")) continue;
      each.InsertBefore(node, node->origins);
      Value* mixed = WithHalfCache(each, *node);
      if (mixed != nullptr && mixed->producer != nullptr && has_own_kernel(*mixed->producer))
        each.Replace(node->outputs[0], mixed);
    }
    each.Compact();
  });
}

}  // namespace infini::engine
