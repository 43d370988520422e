#include "engine/passes/decompose.h"

#include <algorithm>
#include <map>

#include "engine/graph/term.h"

namespace infini::engine {
namespace {

class Decomposer {
 public:
  // Null if the node has no plainer form.
  Term PlainForm(Graph& graph, const Node& node) {
    const Term rows = WideRows(graph, node);
    if (rows == nullptr) return nullptr;
    if (node.Is("narrow_gather")) return rows.Gather(0, node.inputs[0]);
    return Term(node.inputs[0])
        .With(
            "matmul", {rows.Transpose({1, 0}), node.inputs[4], node.inputs[5]},
            {*node.attributes.Find("activation"), *node.attributes.Find("activation_parameters")});
  }

 private:
  // Null unless the weight is constant. Nodes that share one share the result.
  Term WideRows(Graph& graph, const Node& node) {
    std::vector<Value*> inputs(node.inputs.begin(), node.inputs.begin() + 4);
    const ops::Attributes coding{*node.attributes.Find("bits"), *node.attributes.Find("block_size"),
                                 *node.attributes.Find("depth")};
    std::string key;
    for (const ops::Attribute& attribute : coding) {
      key += std::to_string(std::get<int64_t>(attribute.value)) + " ";
    }
    for (size_t index = 1; index < inputs.size(); ++index) {
      if (inputs[index] == nullptr) continue;
      const std::optional<Array>& constant = inputs[index]->constant;
      if (!constant) return nullptr;
      key += AddressOf(sources_.emplace_back(*constant));
    }
    if (const auto found = wide_.find(key); found != wide_.end())
      return graph.Constant(found->second);
    inputs[0] = Iota(Term(inputs[1]).Size(0));
    Value* rows = graph.Apply("narrow_gather", inputs, coding);
    if (!rows->constant) return nullptr;
    wide_.emplace(key, *rows->constant);
    return rows;
  }

  std::vector<Array> sources_;  // So that their addresses stay theirs.
  std::map<std::string, Array> wide_;
};

}  // namespace

void Decompose(Graph& graph, const KernelCheck& is_served) {
  Decomposer decomposer;
  ForEachGraph(graph, [&](Graph& each) {
    for (auto node = each.nodes().begin(); node != each.nodes().end(); ++node) {
      const bool has_plain_form = node->Is("narrow_matmul") || node->Is("narrow_gather");
      if (!has_plain_form || is_served(*node)) continue;
      Graph::Refresh(*node);
      each.InsertBefore(node, node->origins);
      if (const Term plain = decomposer.PlainForm(each, *node))
        each.Replace(node->outputs[0], plain);
    }
    each.Compact();
  });
}

}  // namespace infini::engine
