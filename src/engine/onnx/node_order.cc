#include "engine/onnx/node_order.h"

#include <unordered_map>

#include "base/format.h"

namespace infini::engine::onnx {

Origin OriginOf(const NodeProto& node) {
  const bool is_named = !node.name.empty() || node.outputs.empty();
  return {std::string(node.op_type), std::string(is_named ? node.name : node.outputs[0])};
}

std::vector<const NodeProto*> SortNodes(const std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string_view output : nodes[index].outputs) {
      if (!output.empty()) producers.emplace(output, index);
    }
  }

  // Depth first, with a stack of its own, since a chain of nodes can be very long.
  enum class Mark { kNew, kOpen, kDone };
  struct Frame {
    size_t node;
    size_t next_input;
  };
  std::vector<Mark> marks(nodes.size(), Mark::kNew);
  std::vector<Frame> stack;
  std::vector<const NodeProto*> sorted;
  const auto enter = [&](size_t node) {
    if (marks[node] == Mark::kOpen) {
      Fail("{} depends on its own output; the graph has a cycle",
           Describe({OriginOf(nodes[node])}));
    }
    if (marks[node] == Mark::kDone) return;
    marks[node] = Mark::kOpen;
    stack.push_back({node, 0});
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    enter(root);
    while (!stack.empty()) {
      const NodeProto& node = nodes[stack.back().node];
      if (stack.back().next_input == node.inputs.size()) {
        marks[stack.back().node] = Mark::kDone;
        sorted.push_back(&node);
        stack.pop_back();
      } else if (const auto found = producers.find(node.inputs[stack.back().next_input++]);
                 found != producers.end()) {
        enter(found->second);
      }
    }
  }
  return sorted;
}

}  // namespace infini::engine::onnx
