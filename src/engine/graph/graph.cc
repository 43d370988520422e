#include "engine/graph/graph.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "engine/bridge/host_values.h"

namespace infini::engine {
namespace {

void FollowReplacements(Value*& value) {
  while (value != nullptr && value->replacement != nullptr) {
    value = value->replacement;
  }
}

}  // namespace

std::string Describe(const std::vector<Origin>& origins) {
  const auto describe = [](const Origin& origin) {
    return Format("{} (node \"{}\")", origin.op_type, origin.name);
  };
  return Join(origins, describe, " + ");
}

std::optional<int64_t> Value::rank() const {
  if (!info.shape) return std::nullopt;
  return std::ssize(*info.shape);
}

ops::Signature Node::signature() const {
  ops::Signature signature{attributes, {}, {}};
  for (const Value* input : inputs) {
    signature.inputs.push_back(input != nullptr ? std::optional(input->info) : std::nullopt);
  }
  for (const Value* output : outputs) {
    signature.outputs.push_back(output->info);
  }
  return signature;
}

Value* Graph::NewValue(Value value) {
  return maybe_unused_.emplace_back(&values_.emplace_back(std::move(value)));
}

Value* Graph::AddInput(ops::TensorInfo info) {
  return inputs_.emplace_back(NewValue({.info = std::move(info), .uses = 1}));
}

void Graph::AddOutput(Value* value) {
  ++value->uses;
  outputs_.push_back(value);
}

Value* Graph::Constant(Array array) {
  ops::TensorInfo info = ops::TensorInfo::WithValues(array.view);
  return NewValue({std::move(info), std::move(array)});
}

Value* Graph::Integers(const Sizes& values) {
  return Constant(IntegerArray(DataType::kInt64, {std::ssize(values)}, values));
}

Value* Graph::Scalar(DataType dtype, double value) {
  return Constant(ConvertArray(ops::Tensor(&value, {}, DataType::kFloat64), dtype));
}

std::vector<Array> Graph::Fold(const Node& node,
                               const std::vector<ops::TensorInfo>& results) const {
  if (std::optional<Array> known = ArrayOfValues(results)) return {*known};
  std::vector<const Array*> constants;
  for (const Value* input : node.inputs) {
    if (input != nullptr && !input->constant) return {};
    constants.push_back(input != nullptr ? &*input->constant : nullptr);
  }
  return EvaluateOnHost(*node.op, node.attributes, constants, threads_);
}

std::vector<Value*> Graph::ApplyForAll(std::string_view op, std::vector<Value*> inputs,
                                       const ops::Attributes& attributes) {
  const ops::Definition& definition = ops::FindOperator(op);
  inputs.resize(definition.InputCount(inputs.size()));
  Node node{&definition, definition.Resolve(attributes), std::move(inputs), {}, origins_};
  std::vector<const ops::TensorInfo*> infos;
  infos.reserve(node.inputs.size());
  for (const Value* input : node.inputs) {
    infos.push_back(input != nullptr ? &input->info : nullptr);
  }
  std::vector<ops::TensorInfo> results = definition.Infer(node.attributes, infos);
  for (Array& constant : Fold(node, results)) {
    node.outputs.push_back(Constant(std::move(constant)));
  }
  if (!node.outputs.empty()) return node.outputs;

  Node& added = *nodes_.insert(position_, std::move(node));
  for (Value* input : added.inputs) {
    if (input != nullptr) ++input->uses;
  }
  for (ops::TensorInfo& result : results) {
    added.outputs.push_back(NewValue({.info = std::move(result), .producer = &added}));
  }
  return added.outputs;
}

void Graph::InsertBefore(Position position, std::vector<Origin> origins) {
  position_ = position;
  origins_ = std::move(origins);
}

void Graph::Replace(Value* value, Value* replacement) {
  value->replacement = replacement;
  replacement->uses += std::exchange(value->uses, 0);
  maybe_unused_.push_back(value);
}

void Graph::Refresh(Node& node) { std::ranges::for_each(node.inputs, FollowReplacements); }

void Graph::DropUnused() {
  const auto is_unused = [](const Value* value) { return value->uses == 0; };
  while (!maybe_unused_.empty()) {
    Value* value = maybe_unused_.back();
    maybe_unused_.pop_back();
    if (!is_unused(value)) continue;
    value->constant.reset();
    Node* node = std::exchange(value->producer, nullptr);
    if (node == nullptr || node->is_dead || !std::ranges::all_of(node->outputs, is_unused))
      continue;
    node->is_dead = true;
    for (Value* input : node->inputs) {
      if (input != nullptr && --input->uses == 0) maybe_unused_.push_back(input);
    }
  }
}

void Graph::Compact() {
  DropUnused();
  nodes_.remove_if([](const Node& node) { return node.is_dead; });
  std::ranges::for_each(nodes_, Refresh);
  std::ranges::for_each(outputs_, FollowReplacements);
  position_ = nodes_.end();
}

std::optional<double> ScalarOf(const Value* value) {
  if (value == nullptr || !value->constant || value->constant->view.numel() != 1) {
    return std::nullopt;
  }
  return *static_cast<double*>(ConvertArray(value->constant->view, DataType::kFloat64).view.data());
}

}  // namespace infini::engine
