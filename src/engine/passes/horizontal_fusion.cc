#include "engine/passes/horizontal_fusion.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "engine/graph/byte_key.h"
#include "engine/graph/encoded_term.h"
#include "engine/passes/common_subexpressions.h"

namespace infini::engine {
namespace {

constexpr size_t kWeightInput = schema::MatMul::kB;
// Each of these has a row for each column of the result.
constexpr std::array<size_t, 4> kInputsByColumn = {kWeightInput, schema::MatMul::kScales,
                                                   schema::MatMul::kZeros, schema::MatMul::kBias};

using Group = std::vector<Graph::Position>;
using UsesBySource = std::unordered_map<uint64_t, int>;

bool IsWeightOnlyMatMul(const Node& node) {
  return node.Is(schema::MatMul::kName) && EncodingOf(node) != nullptr && !IsInt8MatMul(node);
}

bool HasWeightOnlyMatMuls(Graph& graph) {
  bool has_any = false;
  ForEachGraph(graph, [&](Graph& each) {
    has_any = has_any || std::ranges::any_of(each.nodes(), IsWeightOnlyMatMul);
  });
  return has_any;
}

UsesBySource CountUsesOfConstants(Graph& graph) {
  UsesBySource uses;
  ForEachGraph(graph, [&](Graph& each) {
    for (const Node& node : each.nodes()) {
      for (const Value* input : node.inputs) {
        if (input != nullptr && input->constant) ++uses[input->constant->source_id()];
      }
    }
  });
  return uses;
}

// A weight that has another use would end up stored twice.
bool CanBeJoined(const Node& node, const UsesBySource& uses) {
  if (!IsWeightOnlyMatMul(node) || node.inputs[schema::MatMul::kResidual] != nullptr) return false;
  const auto is_fixed = [&](size_t input) {
    const Value* value = node.inputs[input];
    return value == nullptr ||
           (value->constant && value->rank() > 0 &&
            value->info.shape.value()[0] == node.inputs[kWeightInput]->info.shape.value()[0]);
  };
  return std::ranges::all_of(kInputsByColumn, is_fixed) &&
         uses.at(node.inputs[kWeightInput]->constant.value().source_id()) == 1;
}

std::string KeyOfGroup(const Node& node) {
  ByteKey key(node.op, node.attributes);
  key.Add(reinterpret_cast<uintptr_t>(node.inputs[schema::MatMul::kA]));
  key.Add(node.inputs[kWeightInput]->constant.value().shape()[1]);
  for (const size_t input : kInputsByColumn) {
    key.Add(node.inputs[input] != nullptr);
    if (node.inputs[input] != nullptr) key.Add(node.inputs[input]->dtype());
  }
  return std::move(key).Take();
}

// A file's matrices are mostly stored by columns, and then are joined as they lie.
Term Stacked(std::vector<Term> parts) {
  const ops::Layout& first = parts[0]->constant.value().layout();
  if (first.rank() != 2 || first.strides[1] == 1) return Concat(parts, 0);
  for (Term& part : parts) {
    part = part.Transpose({1, 0});
  }
  return Concat(parts, 1).Transpose({1, 0});
}

void Join(Graph& graph, const Group& group) {
  std::vector<Origin> origins;
  for (const auto& node : group) {
    Graph::Refresh(*node);
    origins.insert(origins.end(), node->origins.begin(), node->origins.end());
  }
  const Node& first = *group[0];
  graph.InsertBefore(group[0], std::move(origins));
  std::vector<Value*> inputs = first.inputs;
  for (const size_t input : kInputsByColumn) {
    if (inputs[input] == nullptr) continue;
    std::vector<Term> parts;
    for (const auto& node : group) {
      parts.emplace_back(node->inputs[input]);
    }
    inputs[input] = Stacked(std::move(parts));
  }
  const Term product = graph.Apply(schema::MatMul::kName, inputs, first.attributes);

  int64_t column = 0;
  for (const auto& node : group) {
    const int64_t end = column + node->inputs[kWeightInput]->info.shape.value()[0].number();
    graph.InsertBefore(node, node->origins);
    graph.Replace(node->outputs[0], product.Slice(-1, column, end));
    column = end;
  }
  graph.DropUnused();
}

}  // namespace

void FuseHorizontally(Graph& graph) {
  if (!HasWeightOnlyMatMuls(graph)) return;
  // Each float16 or bfloat16 matmul has widened its own input.
  ForEachGraph(graph, EliminateCommonSubexpressions);
  const UsesBySource uses = CountUsesOfConstants(graph);
  ForEachGraph(graph, [&](Graph& each) {
    std::vector<Group> groups;
    std::unordered_map<std::string, size_t> positions;
    for (auto node = each.nodes().begin(); node != each.nodes().end(); ++node) {
      if (!CanBeJoined(*node, uses)) continue;
      const auto [entry, is_new] = positions.try_emplace(KeyOfGroup(*node), groups.size());
      if (is_new) groups.emplace_back();
      groups[entry->second].push_back(node);
    }
    for (const Group& group : groups) {
      if (group.size() > 1) Join(each, group);
    }
    each.Compact();
  });
}

}  // namespace infini::engine
