#include "engine/passes/half_caches.h"

#include "engine/passes/rules.h"

namespace infini::engine {
namespace {

// This bounds the recursion.
constexpr int kMaxViews = 8;

// The same elements in a half type, if `value` is views of a cast from one.
Value* BeforeWidening(Graph& graph, const Value* value, int views_left = kMaxViews) {
  const Node* node = value->producer;
  if (node == nullptr || node->control || value->dtype() != DataType::kFloat32) return nullptr;
  if (node->Is("cast")) return IsHalf(node->inputs[0]->dtype()) ? node->inputs[0] : nullptr;
  if (!node->op->view || views_left == 0) return nullptr;
  Value* source = BeforeWidening(graph, node->inputs[0], views_left - 1);
  return source != nullptr ? WithInput(graph, *node, 0, source) : nullptr;
}

Value* WithHalfCache(Graph& graph, const Node& node) {
  std::vector<Value*> inputs = node.inputs;
  for (const size_t index : {1, 2}) {
    inputs[index] = BeforeWidening(graph, inputs[index]);
    if (inputs[index] == nullptr) return nullptr;
  }
  if (inputs[1]->dtype() != inputs[2]->dtype()) return nullptr;
  // Only the internal forms take mixed types.
  const std::string_view op =
      node.Is("broadcast_attention") ? "broadcast_attention" : "ranged_attention";
  return graph.Apply(op, inputs, node.attributes);
}

}  // namespace

void ReadHalfCachesInPlace(Graph& graph, const KernelCheck& has_own_kernel) {
  ForEachGraph(graph, [&](Graph& each) {
    for (auto node = each.nodes().begin(); node != each.nodes().end(); ++node) {
      if (node->is_dead) continue;
      Graph::Refresh(*node);
      if (!node->Is("attention") && !node->Is("ranged_attention") &&
          !node->Is("broadcast_attention")) {
        continue;
      }
      each.InsertBefore(node, node->origins);
      Value* mixed = WithHalfCache(each, *node);
      if (mixed != nullptr && mixed->producer != nullptr && has_own_kernel(*mixed->producer))
        each.Replace(node->outputs[0], mixed);
    }
    each.Compact();
  });
}

}  // namespace infini::engine
