#include "engine/onnx/node_order.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/format.h"

namespace infini::engine::onnx {
namespace {

using Names = std::vector<std::string_view>;

// Its inputs, and the values that its bodies read from outside.
Names NamesReadBy(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const GraphProto& body = *attribute.graph;
    std::unordered_set<std::string_view> seen;
    for (const ValueInfoProto& input : body.inputs) {
      seen.insert(input.name);
    }
    for (const TensorProto& initializer : body.initializers) {
      seen.insert(initializer.name);
    }
    for (const NodeProto& inner : body.nodes) {
      seen.insert(inner.outputs.begin(), inner.outputs.end());
    }
    const auto read = [&](std::string_view name) {
      if (seen.insert(name).second) names.push_back(name);
    };
    for (const NodeProto& inner : body.nodes) {
      std::ranges::for_each(NamesReadBy(inner), read);
    }
    std::ranges::for_each(body.outputs, read, &ValueInfoProto::name);
  }
  return names;
}

}  // namespace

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
    Names inputs;
    size_t next_input = 0;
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
    stack.push_back({node, NamesReadBy(nodes[node])});
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    enter(root);
    while (!stack.empty()) {
      Frame& frame = stack.back();
      if (frame.next_input == frame.inputs.size()) {
        marks[frame.node] = Mark::kDone;
        sorted.push_back(&nodes[frame.node]);
        stack.pop_back();
      } else if (const auto found = producers.find(frame.inputs[frame.next_input++]);
                 found != producers.end()) {
        enter(found->second);
      }
    }
  }
  return sorted;
}

}  // namespace infini::engine::onnx
