#include "engine/passes/decompose.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/graph/term.h"
#include "engine/passes/common_subexpressions.h"

namespace infini::engine {
namespace {

// Each entry of the result is chosen from the past ones, the new ones and one of zeros.
Term GatheredCache(const Node& node) {
  const Term past = node.inputs[0];
  const Term added = node.inputs[1];
  const Term length = List(past.graph(), {Term(node.inputs[3])});
  const Term held = past.Size(2);
  const Term count = added.Size(2);
  const Term starts = Term(node.inputs[2])
                          .UpTo(Min(held, length - count), "a past length")
                          .Reshape({past.Size(0), 1, 1, 1});
  const Term index = Iota(Max(held, length)).Unsqueeze({1});
  const Term source = Where(index < starts, index, Min(index - starts + held, held + count));
  const Term all =
      Concat({past, added, past.Like(0).Expand({past.Shape(0, 2), 1, past.Size(3)})}, 2);
  return all.With("gather_elements", {source.Expand({past.Shape(0, 2), 1, past.Size(3)})},
                  {{"axis", 2}});
}

Term AttentionWithMask(const Node& node) {
  const Term key = node.inputs[1];
  Term mask = node.inputs[3];
  const Term is_seen = IsWithin(Iota(key.Size(-2)), node.inputs[4], node.inputs[5]);
  if (mask == nullptr) {
    mask = is_seen;
  } else {
    mask = mask.dtype() == DataType::kBool ? And(is_seen, mask) : Where(is_seen, mask, -HUGE_VAL);
  }
  return Term(node.inputs[0]).With("attention", {key, node.inputs[2], mask}, node.attributes);
}

bool HasKeyRanges(const Node& node) {
  return node.Is("attention") && (node.inputs[4] != nullptr || node.inputs[5] != nullptr);
}

class Decomposer {
 public:
  // Null if the node has no plainer form.
  Term PlainForm(Graph& graph, const Node& node) {
    if (node.Is("extend_cache")) return GatheredCache(node);
    if (node.Is("attention")) return AttentionWithMask(node);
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
    bool has_made_masks = false;
    for (auto node = each.nodes().begin(); node != each.nodes().end(); ++node) {
      const bool has_plain_form = node->Is("extend_cache") || HasKeyRanges(*node) ||
                                  node->Is("narrow_matmul") || node->Is("narrow_gather");
      if (!has_plain_form || is_served(*node)) continue;
      has_made_masks = has_made_masks || HasKeyRanges(*node);
      Graph::Refresh(*node);
      each.InsertBefore(node, node->origins);
      if (const Term plain = decomposer.PlainForm(each, *node))
        each.Replace(node->outputs[0], plain);
    }
    each.Compact();
    if (has_made_masks) EliminateCommonSubexpressions(each);  // All layers have the same.
  });
}

}  // namespace infini::engine
