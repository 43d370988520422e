#include "engine/passes/decompositions.h"

#include <algorithm>

#include "base/format.h"
#include "engine/passes/common_subexpressions.h"

namespace infini::engine {
namespace {

// This bounds the recursion, since a module's decomposition may lead back to itself.
constexpr int kMaxDepth = 8;

// Views and arithmetic on sizes are done while planning.
bool NeedsKernel(const Node& node) {
  const ops::TensorInfo& result = node.outputs[0]->info;
  const std::optional<Sizes> shape = result.shape ? ToSizes(*result.shape) : std::nullopt;
  const bool is_sizes =
      shape && shape->size() <= 1 && result.dtype == DataType::kInt64 &&
      ops::TensorInfo::CanHoldValues(result.dtype, ops::Layout::Dense(*shape).count());
  return !node.op->view && !is_sizes;
}

// Adds the nodes of one operator's decomposition, and decomposes in turn those that lack a kernel.
class DecompositionBuilder final : public ops::ExpressionBuilder {
 public:
  DecompositionBuilder(Graph& graph, const KernelCheck& is_served)
      : graph_(graph), is_served_(is_served) {}

  // The node's outputs. Empty unless every part has a kernel.
  ops::Expressions Decompose(const Node& node) {
    if (!node.op->decomposition || depth_ == kMaxDepth) return {};
    ++depth_;
    ops::Expressions outputs = node.op->decomposition(Wrap(node.inputs), node.attributes);
    --depth_;
    if (outputs.empty() || lacks_kernel_) return {};
    const auto has_type_of = [](const ops::Expression& output, const Value* original) {
      return output && output.dtype() == original->dtype();
    };
    if (!std::ranges::equal(outputs, node.outputs, has_type_of))
      Fail("the decomposition of {} gives other outputs than its type rule", node.op->name);
    return outputs;
  }

  static Value* ValueOf(const ops::Expression& tensor) {
    return static_cast<Value*>(tensor.handle());
  }

  ops::Expressions Apply(std::string_view op, const ops::Expressions& inputs,
                         const ops::Attributes& attributes) override {
    std::vector<Value*> values(inputs.size());
    std::ranges::transform(inputs, values.begin(), ValueOf);
    const std::vector<Value*> outputs = graph_.ApplyForAll(op, std::move(values), attributes);
    const Node* node = outputs[0]->producer;
    if (lacks_kernel_ || node == nullptr || !NeedsKernel(*node) || is_served_(*node))
      return Wrap(outputs);
    const ops::Expressions parts = Decompose(*node);
    lacks_kernel_ = parts.empty();
    return lacks_kernel_ ? Wrap(outputs) : parts;
  }

  ops::Expression Scalar(DataType dtype, double value) override {
    return {*this, graph_.Scalar(dtype, value)};
  }
  ops::Expression Integers(const Sizes& values) override {
    return {*this, graph_.Integers(values)};
  }
  const ops::TensorInfo& InfoOf(const ops::Expression& tensor) const override {
    return ValueOf(tensor)->info;
  }

 private:
  ops::Expressions Wrap(const std::vector<Value*>& values) {
    ops::Expressions wrapped;
    for (Value* value : values) {
      wrapped.emplace_back(*this, value);
    }
    return wrapped;
  }

  Graph& graph_;
  const KernelCheck& is_served_;
  int depth_ = 0;
  bool lacks_kernel_ = false;
};

bool TryToDecompose(Graph& graph, Graph::Position node, const KernelCheck& is_served) {
  graph.InsertBefore(node, node->origins);
  DecompositionBuilder builder(graph, is_served);
  const ops::Expressions outputs = WithContext([&] { return Describe(node->origins); },
                                               [&] { return builder.Decompose(*node); });
  for (size_t index = 0; index < outputs.size(); ++index) {
    graph.Replace(node->outputs[index], DecompositionBuilder::ValueOf(outputs[index]));
  }
  graph.DropUnused();
  return !outputs.empty();
}

}  // namespace

void ApplyDecompositions(Graph& graph, const KernelCheck& is_served) {
  ForEachGraph(graph, [&](Graph& each) {
    bool has_changed = false;
    for (auto node = each.nodes().begin(); node != each.nodes().end(); ++node) {
      if (node->is_dead || node->control || !node->op->decomposition) continue;
      Graph::Refresh(*node);
      if (!is_served(*node) && TryToDecompose(each, node, is_served)) has_changed = true;
    }
    each.Compact();
    // All layers make the same masks, for example.
    if (has_changed) EliminateCommonSubexpressions(each);
  });
}

}  // namespace infini::engine
