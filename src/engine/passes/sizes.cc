#include "engine/passes/sizes.h"

#include <algorithm>

#include "engine/graph/term.h"
#include "engine/passes/rules.h"
#include "infini/ops/schemas/shape.h"

namespace infini::engine {
namespace {

// Such a value is a poor source of sizes, since a reader of its shape would prevent the fusion.
bool MayBeFusedInto(const Value* earlier, const Value* later) {
  const Node* reader = later->producer;
  return earlier->producer != nullptr && earlier->uses == 1 && reader != nullptr &&
         !reader->control && reader->op->is_elementwise &&
         std::ranges::find(reader->inputs, earlier) != reader->inputs.end();
}

class SizeSources {
 public:
  void Note(Value* value) {
    if (!value->is_tensor() || !value->info.shape) return;
    const Dims& shape = *value->info.shape;
    if (RepeaterOfHeads(value) != nullptr) NoteTarget(*value->producer);
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis].is_number()) continue;
      auto& source = sources_.try_emplace(shape[axis].ToString(), value, axis).first->second;
      if (MayBeFusedInto(source.first, value)) source = {value, axis};
    }
  }

  // Null unless every size has a source.
  Term ListOf(Graph& graph, const Dims& sizes) const {
    const auto is_known = [&](const Dim& size) {
      return size.is_number() || sources_.contains(size.ToString());
    };
    if (!std::ranges::all_of(sizes, is_known)) return nullptr;
    std::vector<Term> parts;
    for (const Dim& size : sizes) {
      if (size.is_number()) {
        parts.emplace_back(graph.Integers({size.number()}));
      } else {
        const auto& [tensor, axis] = sources_.at(size.ToString());
        parts.push_back(tensor.Shape(axis, axis + 1));
      }
    }
    return Concat(parts, 0);
  }

 private:
  // Attention no longer reads repeated heads, and nor should anything else. The reshape's rule is
  // unsure of its sizes only because a 0 has another meaning there.
  void NoteTarget(const Node& reshape) {
    const Dims& shape = reshape.outputs[0]->info.shape.value();
    const Dims target = reshape.inputs[schema::Reshape::kShape]->info.values.value_or(Dims{});
    for (size_t axis = 0; axis < target.size(); ++axis) {
      const auto found = sources_.find(target[axis].ToString());
      if (found == sources_.end() || shape[axis].is_number()) continue;
      const std::pair<Term, int64_t> source = found->second;
      sources_.try_emplace(shape[axis].ToString(), source);
    }
  }

  std::unordered_map<std::string, std::pair<Term, int64_t>> sources_;
};

bool IsListOfSizes(const Value& value) {
  return value.dtype() == DataType::kInt64 && value.rank() == 1 && value.info.values &&
         !ToSizes(*value.info.values);
}

}  // namespace

void ReadSizesAtTheirSource(Graph& graph) {
  SizeSources sources;
  for (Value* input : graph.inputs()) {
    sources.Note(input);
  }
  for (auto node = graph.nodes().begin(); node != graph.nodes().end(); ++node) {
    Graph::Refresh(*node);
    Value* first = node->outputs[0];
    if (!node->control && IsListOfSizes(*first)) {
      graph.InsertBefore(node, node->origins);
      if (const Term list = sources.ListOf(graph, first->info.values.value()))
        graph.Replace(first, list);
      continue;
    }
    for (Value* output : node->outputs) {
      sources.Note(output);
    }
  }
  graph.Compact();
}

}  // namespace infini::engine
