#include "engine/passes/horizontal_fusion.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "engine/graph/byte_key.h"
#include "engine/graph/term.h"
#include "engine/passes/common_subexpressions.h"

namespace infini::engine {
namespace {

// The weight, scales, zeros and bias of narrow_matmul. Each has a row for each column of the
// result.
constexpr std::array<size_t, 4> kInputsByColumn = {1, 2, 3, 4};
constexpr size_t kResidualInput = 5;

using Siblings = std::vector<Graph::Position>;
using UsesByAddress = std::unordered_map<const void*, int>;

bool HasNarrowProducts(Graph& graph) {
  bool has_any = false;
  ForEachGraph(graph, [&](Graph& each) {
    has_any = has_any || std::ranges::any_of(each.nodes(), [](const Node& node) {
                return node.Is("narrow_matmul");
              });
  });
  return has_any;
}

UsesByAddress CountUsesOfConstants(Graph& graph) {
  UsesByAddress uses;
  ForEachGraph(graph, [&](Graph& each) {
    for (const Node& node : each.nodes()) {
      for (const Value* input : node.inputs) {
        if (input != nullptr && input->constant) ++uses[input->constant->view.data()];
      }
    }
  });
  return uses;
}

// A weight that has another use would end up stored twice.
bool CanBeJoined(const Node& node, const UsesByAddress& uses) {
  if (!node.Is("narrow_matmul") || node.inputs[kResidualInput] != nullptr) return false;
  const auto is_fixed = [&](size_t input) {
    const Value* value = node.inputs[input];
    return value == nullptr ||
           (value->constant && value->constant->view.ndim() > 0 &&
            value->info.shape.value()[0] == node.inputs[1]->info.shape.value()[0]);
  };
  return std::ranges::all_of(kInputsByColumn, is_fixed) &&
         uses.at(node.inputs[1]->constant.value().view.data()) == 1;
}

std::string KeyOfSiblings(const Node& node) {
  ByteKey key(node.op, node.attributes);
  key.Add(reinterpret_cast<uintptr_t>(node.inputs[0]));
  key.Add(node.inputs[1]->constant.value().view.size(1));
  for (const size_t input : kInputsByColumn) {
    key.Add(node.inputs[input] != nullptr);
    if (node.inputs[input] != nullptr) key.Add(node.inputs[input]->dtype());
  }
  return std::move(key).Take();
}

// A file's matrices are mostly stored by columns, and then are joined as they lie.
Term Stacked(std::vector<Term> parts) {
  const ops::Tensor& first = parts[0]->constant.value().view;
  if (first.ndim() != 2 || first.strides()[1] == 1) return Concat(parts, 0);
  for (Term& part : parts) {
    part = part.Transpose({1, 0});
  }
  return Concat(parts, 1).Transpose({1, 0});
}

void Join(Graph& graph, const Siblings& siblings) {
  std::vector<Origin> origins;
  for (const auto& node : siblings) {
    Graph::Refresh(*node);
    origins.insert(origins.end(), node->origins.begin(), node->origins.end());
  }
  const Node& first = *siblings[0];
  graph.InsertBefore(siblings[0], std::move(origins));
  std::vector<Value*> inputs = first.inputs;
  for (const size_t input : kInputsByColumn) {
    if (inputs[input] == nullptr) continue;
    std::vector<Term> parts;
    for (const auto& node : siblings) {
      parts.emplace_back(node->inputs[input]);
    }
    inputs[input] = Stacked(std::move(parts));
  }
  const Term product = graph.Apply("narrow_matmul", inputs, first.attributes);

  int64_t column = 0;
  for (const auto& node : siblings) {
    const int64_t end = column + node->inputs[1]->info.shape.value()[0].number();
    graph.InsertBefore(node, node->origins);
    graph.Replace(node->outputs[0], product.Slice(-1, column, end));
    column = end;
  }
  graph.DropUnused();
}

}  // namespace

void FuseHorizontally(Graph& graph) {
  if (!HasNarrowProducts(graph)) return;
  ForEachGraph(
      graph,
      EliminateCommonSubexpressions);  // Each product of a half type has widened its own input.
  const UsesByAddress uses = CountUsesOfConstants(graph);
  ForEachGraph(graph, [&](Graph& each) {
    std::vector<Siblings> groups;
    std::unordered_map<std::string, size_t> positions;
    for (auto node = each.nodes().begin(); node != each.nodes().end(); ++node) {
      if (!CanBeJoined(*node, uses)) continue;
      const auto [entry, is_new] = positions.try_emplace(KeyOfSiblings(*node), groups.size());
      if (is_new) groups.emplace_back();
      groups[entry->second].push_back(node);
    }
    for (const Siblings& siblings : groups) {
      if (siblings.size() > 1) Join(each, siblings);
    }
    each.Compact();
  });
}

}  // namespace infini::engine
