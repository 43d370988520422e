#include "engine/passes/constant_folding.h"

#include <algorithm>

namespace infini::engine {
namespace {

bool HasOnlyConstantInputs(const Node& node) {
  return std::ranges::all_of(
      node.inputs, [](const Value* input) { return input == nullptr || input->constant; });
}

bool Widens16Bits(const Node& node) { return node.Is("cast") && IsHalf(node.inputs[0]->dtype()); }

// What a body has captured may have become a constant since, and its kernels could then pack it.
void PassConstantsToBodies(const Node& node) {
  auto outer = node.inputs.end();
  for (auto body = node.bodies.rbegin(); body != node.bodies.rend(); ++body) {
    if (!body->graph) continue;
    const std::vector<Value*> inputs = body->graph->inputs();
    for (size_t back = 1; back <= body->graph->capture_count(); ++back) {
      const std::optional<ConstantTensor>& constant = (*--outer)->constant;
      Value* inner = inputs[inputs.size() - back];
      if (constant && inner->replacement == nullptr)
        body->graph->Replace(inner, body->graph->Constant(*constant));
    }
  }
}

void FoldNodes(Graph& graph, bool widens_16_bits) {
  graph.Compact();
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    if (node->is_dead) continue;
    Graph::Refresh(*node);
    PassConstantsToBodies(*node);
    for (const Body& body : node->bodies) {
      if (body.graph) FoldNodes(*body.graph, widens_16_bits);
    }
    if (node->control || node->op->has_effects || node->outputs.size() > 1 ||
        !HasOnlyConstantInputs(*node) || (!widens_16_bits && Widens16Bits(*node))) {
      continue;
    }
    graph.InsertBefore(node, node->origins);
    graph.Replace(node->outputs[0], graph.Apply(node->op->name, node->inputs, node->attributes));
    graph.DropUnused();
  }
  graph.Compact();
}

}  // namespace

void FoldDequantization(Graph& graph) {
  graph.StartFoldingDequantization();
  FoldNodes(graph, false);
}

void FoldWidening(Graph& graph) { FoldNodes(graph, true); }

}  // namespace infini::engine
