#include "engine/passes/rewriter.h"

#include <algorithm>
#include <unordered_set>

namespace infini::engine {
namespace {

// A step names its first nodes and its last, or a long chain would take cubic time to fuse.
constexpr size_t kMaxOrigins = 32;

// The nodes whose data reaches `node` from the values in `seen`, earliest first.
void CollectCovered(const Node& node, std::unordered_set<const Value*>& seen,
                    std::vector<const Node*>& covered) {
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Value* input = node.inputs[index];
    if (input != nullptr && input->producer != nullptr &&
        node.op->ParameterAt(index).role == ops::Role::kData && seen.insert(input).second) {
      CollectCovered(*input->producer, seen, covered);
    }
  }
  covered.push_back(&node);
}

// A rule makes one node, and maybe helpers that feed it. Those have no origins yet.
void CollectHelpers(const Node& node, std::unordered_set<const Value*>& inputs,
                    std::vector<Node*>& helpers) {
  for (const Value* input : node.inputs) {
    if (input == nullptr || !inputs.insert(input).second) continue;
    if (input->producer == nullptr || !input->producer->origins.empty()) continue;
    helpers.push_back(input->producer);
    CollectHelpers(*input->producer, inputs, helpers);
  }
}

bool TryRule(Graph& graph, const Node& node, Rule rule, const KernelCheck& has_own_kernel) {
  Value* replacement = rule(graph, node);
  if (replacement == nullptr) return false;
  // The budget may allow the fused form of what it refused before.
  if (replacement->constant) {
    graph.Replace(node.outputs[0], replacement);
    return true;
  }

  Node& fused = *replacement->producer;
  std::unordered_set<const Value*> seen;
  std::vector<Node*> helpers;
  CollectHelpers(fused, seen, helpers);
  std::vector<const Node*> covered;
  CollectCovered(node, seen, covered);
  const auto had_own_kernel = [&](const Node* old) { return has_own_kernel(*old); };
  if (!fused.op->view && !has_own_kernel(fused) && std::ranges::any_of(covered, had_own_kernel))
    return false;

  for (const Node* old : covered) {
    AddOrigins(fused, *old);
  }
  for (Node* helper : helpers) {
    helper->origins = fused.origins;
  }
  graph.Replace(node.outputs[0], replacement);
  return true;
}

}  // namespace

void AddOrigins(Node& fused, const Node& covered) {
  for (const Origin& origin : covered.origins) {
    if (std::ranges::count(fused.origins, origin) > 0) continue;
    if (fused.origins.size() == kMaxOrigins) fused.origins.pop_back();
    fused.origins.push_back(origin);
  }
}

void ApplyRules(Graph& graph, std::initializer_list<Rule> rules,
                const KernelCheck& has_own_kernel) {
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    if (node->is_dead) continue;
    Graph::Refresh(*node);
    if (node->control) continue;
    graph.InsertBefore(node, {});
    for (const Rule rule : rules) {
      const bool applied = TryRule(graph, *node, rule, has_own_kernel);
      graph.DropUnused();
      if (applied) break;
    }
  }
  graph.Compact();
}

}  // namespace infini::engine
