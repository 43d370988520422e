#include "engine/passes/last_position.h"

#include <algorithm>

#include "base/format.h"
#include "engine/graph/term.h"
#include "engine/passes/rules.h"

namespace infini::engine {
namespace {

// A head is a few nodes long. This bounds the recursion.
constexpr int kMaxNodes = 16;

bool IsRowByRow(const Node& node) {
  if (node.Is("matmul") || node.Is("narrow_matmul")) {
    return node.inputs[0]->rank() >= 2 && node.inputs[1]->rank() == 2 &&
           node.inputs.back() == nullptr;
  }
  if (node.Is("cast") || node.op->is_activation) return true;
  return (node.Is("add") || node.Is("mul") || node.Is("div")) && node.inputs[0]->rank() >= 2 &&
         node.inputs[1]->rank() && node.inputs[1]->rank() < 2;
}

void CutBranches(Node& branch, Value* value) {
  const auto output =
      static_cast<size_t>(std::ranges::find(branch.outputs, value) - branch.outputs.begin());
  for (const Body& body : branch.bodies) {
    if (body.graph) KeepLastPosition(*body.graph, output);
  }
  Dims& shape = value->info.shape.value();
  shape[shape.size() - 2] = Dim::Unknown();
}

Term LastPositionOf(Graph& graph, Value* value, int nodes_left) {
  Node* node = value->uses == 1 && nodes_left > 0 ? value->producer : nullptr;
  if (node != nullptr && node->control == Control::kIf) {
    CutBranches(*node, value);
    return value;
  }
  if (node == nullptr || node->control || !IsRowByRow(*node)) return Term(value).Slice(-2, -1);
  graph.InsertBefore(graph.nodes().end(), node->origins);
  const Term input = LastPositionOf(graph, node->inputs[0], nodes_left - 1);
  graph.InsertBefore(graph.nodes().end(), node->origins);
  return WithInput(graph, *node, 0, input);
}

}  // namespace

void KeepLastPosition(Graph& graph, size_t output) {
  Value* value = graph.outputs()[output];
  if (!value->is_tensor() || value->rank() < 2) Fail("it must be a tensor of at least two axes");
  graph.InsertBefore(graph.nodes().end(), value->producer != nullptr
                                              ? value->producer->origins
                                              : std::vector<Origin>{{"Output", value->name}});
  graph.SetOutput(output, LastPositionOf(graph, value, kMaxNodes));
  graph.Compact();
}

}  // namespace infini::engine
