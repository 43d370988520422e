#include "engine/passes/last_position.h"

#include <algorithm>

#include "engine/graph/term.h"
#include "engine/passes/rules.h"

namespace infini::engine {
namespace {

// A head is a few nodes long. This bounds the recursion.
constexpr int kMaxNodes = 16;

// The one input that has rows, if each row of the result follows from the same row of it alone.
std::optional<size_t> RowInput(const Node& node) {
  if (node.control || node.outputs.size() > 1 || node.op->has_effects) return std::nullopt;
  const auto has_rows = [](const Value* input) { return input != nullptr && input->rank() >= 2; };
  const auto is_one_row = [](const Value* input) {
    return input == nullptr || (input->rank() && input->rank() < 2);
  };
  const auto rows = std::ranges::find_if(node.inputs, has_rows);
  if (rows == node.inputs.end()) return std::nullopt;
  if (node.op->is_row_wise && rows == node.inputs.begin() && node.op->is_row_wise(node.signature()))
    return 0;
  if (!node.op->is_elementwise ||
      std::ranges::count_if(node.inputs, is_one_row) + 1 != std::ssize(node.inputs)) {
    return std::nullopt;
  }
  return rows - node.inputs.begin();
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
  if (node != nullptr && node->control == ControlFlow::kIf) {
    CutBranches(*node, value);
    return value;
  }
  const std::optional<size_t> rows = node != nullptr ? RowInput(*node) : std::nullopt;
  if (!rows) return Term(value).Slice(-2, -1);
  graph.InsertBefore(graph.nodes().end(), node->origins);
  const Term input = LastPositionOf(graph, node->inputs[*rows], nodes_left - 1);
  graph.InsertBefore(graph.nodes().end(), node->origins);
  return WithInput(graph, *node, *rows, input);
}

}  // namespace

void KeepLastPosition(Graph& graph, size_t output) {
  Value* value = graph.outputs()[output];
  graph.InsertBefore(graph.nodes().end(), value->producer != nullptr
                                              ? value->producer->origins
                                              : std::vector<Origin>{{"Output", value->name}});
  graph.SetOutput(output, LastPositionOf(graph, value, kMaxNodes));
  graph.Compact();
}

}  // namespace infini::engine
