#include "provider/partition.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/format.h"
#include "provider/subgraph.h"

namespace infini::provider {
namespace {

struct Vertex {
  Ort::ConstNode node;
  std::vector<size_t> readers = {};
  bool is_ours = false;
};

// ONNX Runtime runs other operators with a body, such as SequenceMap, by copying that into a loop.
// A copy of a claimed node would be invalid. The loop's body is offered afterwards.
bool StaysInPlace(Ort::ConstGraph graph) {
  const Ort::ConstNode parent = graph.GetParentNode();
  if (parent == nullptr) return true;
  const std::string type = parent.GetOperatorType();
  return type == "If" || type == "Loop" || type == "Scan";
}

// ONNX Runtime lists the nodes in topological order.
std::vector<Vertex> VerticesOf(Ort::ConstGraph graph) {
  std::vector<Vertex> vertices;
  std::unordered_map<std::string, size_t> producers;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const auto& inputs : {node.GetInputs(), node.GetImplicitInputs()}) {
      for (const Ort::ConstValueInfo& input : inputs) {
        const auto producer = input != nullptr ? producers.find(input.GetName()) : producers.end();
        if (producer != producers.end())
          vertices[producer->second].readers.push_back(vertices.size());
      }
    }
    for (const Ort::ConstValueInfo& output : node.GetOutputs()) {
      if (output != nullptr) producers[output.GetName()] = vertices.size();
    }
    vertices.push_back({node});
  }
  // A node that nothing reads stays with ONNX Runtime, so that every set has an output.
  for (Vertex& vertex : vertices) {
    const auto leaves = [](Ort::ConstValueInfo output) {
      return output != nullptr && output.IsGraphOutput();
    };
    vertex.is_ours =
        vertex.node.GetEpName().empty() &&
        (!vertex.readers.empty() || std::ranges::any_of(vertex.node.GetOutputs(), leaves));
  }
  return vertices;
}

// The two engines take turns. Each node runs in the last turn that it can, which keeps the work on
// a weight, such as its DequantizeLinear, with the node that reads it.
std::vector<std::vector<size_t>> TurnsOf(const std::vector<Vertex>& vertices) {
  std::vector<size_t> turns_after(vertices.size());
  std::map<size_t, std::vector<size_t>, std::greater<>> ours;
  for (size_t index = vertices.size(); index-- > 0;) {
    size_t& turn = turns_after[index];
    for (const size_t reader : vertices[index].readers) {
      turn = std::max(turn, turns_after[reader]);
    }
    const bool is_our_turn = turn % 2 == 1;
    if (is_our_turn != vertices[index].is_ours) ++turn;
    if (vertices[index].is_ours) ours[turn].push_back(index);
  }
  std::vector<std::vector<size_t>> turns;
  turns.reserve(ours.size());
  for (const auto& [turn, members] : ours) {
    turns.emplace_back(members.rbegin(), members.rend());
  }
  return turns;
}

void RequireOwnWeights(Ort::ConstNode node, Overrides& overrides) {
  for (const Ort::ConstValueInfo& input : node.GetInputs()) {
    if (input != nullptr && input.IsConstantInitializer() && overrides.Has(input.GetName()))
      Fail("the session's options replace \"{}\"", input.GetName());
  }
}

}  // namespace

// Whether a node is supported can depend on what is known of its inputs, and less is known at the
// edge of a set. So the sets are tried as they would be built, until all their nodes are accepted.
std::vector<Nodes> Partition(Ort::ConstGraph graph, const LoadOptions& options,
                             Overrides& overrides,
                             const std::function<void(const std::string&)>& note_refusal) {
  if (!StaysInPlace(graph)) return {};
  std::vector<Vertex> vertices = VerticesOf(graph);
  while (true) {
    std::vector<Nodes> sets;
    bool are_all_accepted = true;
    for (const std::vector<size_t>& turn : TurnsOf(vertices)) {
      Subgraph trial(graph, OriginsIn(graph), options);
      Nodes& nodes = sets.emplace_back();
      for (const size_t index : turn) {
        const Ort::ConstNode node = nodes.emplace_back(vertices[index].node);
        try {
          RequireOwnWeights(node, overrides);
          trial.Add(node);
        } catch (const std::exception& refusal) {
          vertices[index].is_ours = are_all_accepted = false;
          note_refusal(Format("{} (node \"{}\") stays with ONNX Runtime: {}",
                              node.GetOperatorType(), node.GetName(), refusal.what()));
        }
      }
    }
    if (are_all_accepted) return sets;
  }
}

}  // namespace infini::provider
