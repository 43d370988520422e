#include "engine/passes/repeats.h"

#include <span>
#include <unordered_map>

namespace infini::engine {
namespace {

// Exporters repeat small constants too, so those count by their contents.
constexpr size_t kMaxComparedBytes = 64;

// Bytes that are equal only for nodes with equal results.
class NodeKey {
 public:
  explicit NodeKey(const Node& node) {
    Add(reinterpret_cast<uintptr_t>(node.op));
    for (const ops::Attribute& attribute : node.attributes) {
      std::visit([&](const auto& value) { Add(value); }, attribute.value);
    }
    for (const Value* input : node.inputs) {
      AddInput(input);
    }
  }

  std::string Take() && { return std::move(bytes_); }

 private:
  template <typename T>
  void Add(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else {
      Add(value.size());
      for (const auto& element : value) {
        Add(element);
      }
    }
  }

  void AddInput(const Value* input) {
    const ops::Tensor* constant =
        input != nullptr && input->constant ? &input->constant->view : nullptr;
    const size_t bytes = constant != nullptr ? constant->numel() * constant->element_size() : 0;
    const bool by_contents = bytes > 0 && bytes <= kMaxComparedBytes && constant->IsContiguous();
    Add(by_contents);
    if (!by_contents) return Add(reinterpret_cast<uintptr_t>(input));
    Add(constant->dtype());
    Add(constant->shape());
    Add(std::span(static_cast<const char*>(constant->data()), bytes));
  }

  std::string bytes_;
};

}  // namespace

void RemoveRepeats(Graph& graph) {
  std::unordered_map<std::string, const Node*> firsts;
  for (Node& node : graph.nodes()) {
    Graph::Refresh(node);
    if (node.control || node.outputs.size() > 1) continue;
    const auto [first, is_new] = firsts.try_emplace(NodeKey(node).Take(), &node);
    if (!is_new) graph.Replace(node.outputs[0], first->second->outputs[0]);
  }
  graph.Compact();
}

}  // namespace infini::engine
