#include "engine/parallel/head_counts.h"

#include <algorithm>

#include "engine/parallel/shares.h"

namespace infini::engine {
namespace head_counts {
namespace {

// 0 unless it is a number.
int64_t NumberAt(const Dims& dims, size_t from_end) {
  return from_end <= dims.size() && dims[dims.size() - from_end].is_number()
             ? dims[dims.size() - from_end].number()
             : 0;
}

struct Entry {
  int64_t from_end;
  int64_t size;
};

// What the -1 of the target stands for. Its size is not positive for a reshape of another kind.
Entry OpenEntryOf(const Dims& input, const Dims& target) {
  const int64_t last = NumberAt(target, 1);
  if (target.size() == input.size() + 1 && NumberAt(target, 2) == -1 && last > 0)
    return {2, NumberAt(input, 1) % last == 0 ? NumberAt(input, 1) / last : 0};
  if (input.size() >= 3 && target.size() + 1 == input.size() && last == -1)
    return {1, NumberAt(input, 1) * NumberAt(input, 2)};
  // As PyTorch exports the result of its attention.
  if (input.size() == 4 && target.size() == 4 && NumberAt(target, 3) == -1 && last > 0 &&
      last == NumberAt(input, 1) && !target[0].is_number() && !target[2].is_number())
    return {3, NumberAt(input, 3)};
  return {1, 0};
}

// Gives whether it has replaced the node.
bool TryToState(Graph& graph, Graph::Position node) {
  if (!node->Is("reshape") || !node->inputs[0]->rank() || !node->inputs[1]->info.values)
    return false;
  const Entry entry =
      OpenEntryOf(node->inputs[0]->info.shape.value(), node->inputs[1]->info.values.value());
  if (entry.size <= 0 || Term(node->outputs[0]).KnownSize(-entry.from_end)) return false;
  graph.InsertBefore(node, node->origins);
  Term target = WithEntry(node->inputs[1], entry.from_end, entry.size);
  if (entry.from_end == 3)  // With the input's own batch, the heads provably stay in their place.
    target = List(graph, {Term(node->inputs[0]).Size(0), target.Slice(0, 1)});
  graph.Replace(node->outputs[0],
                graph.Apply("reshape", {node->inputs[0], target}, node->attributes));
  graph.DropUnused();
  return true;
}

void InferAgain(Node& node) {
  std::vector<const ops::TensorInfo*> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), [](const Value* input) {
    return input != nullptr ? &input->info : nullptr;
  });
  std::vector<ops::TensorInfo> results = node.op->Infer(node.attributes, inputs);
  for (size_t index = 0; index < results.size(); ++index) {
    if (results[index].shape) node.outputs[index]->info = std::move(results[index]);
  }
}

}  // namespace
}  // namespace head_counts

void StateHeads(Graph& graph) {
  graph.Compact();
  bool has_changed = false;
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    if (node->is_dead || node->op == nullptr) continue;
    Graph::Refresh(*node);
    if (has_changed) head_counts::InferAgain(*node);
    has_changed = head_counts::TryToState(graph, node) || has_changed;
  }
  graph.Compact();
}

}  // namespace infini::engine
