#include "engine/graph/graph.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/format.h"
#include "engine/bridge/host_values.h"
#include "engine/graph/keep_float32.h"

namespace infini::engine {
namespace {

void FollowReplacements(Value*& value) {
  while (value != nullptr && value->replacement != nullptr) {
    value = value->replacement;
  }
}

// Estimates of what each takes until the model is compiled, with its step and its place in tables.
size_t BytesOf(const ValueType& type) {
  constexpr size_t kBytesPerValue = 768;
  const auto count = [](const std::optional<Dims>& dims) { return dims ? dims->size() : 0; };
  return kBytesPerValue + 2 * sizeof(Dim) * (count(type.info.shape) + count(type.info.values));
}

size_t BytesOf(const Node& node) {
  constexpr size_t kBytesPerNode = 512;
  size_t bytes = kBytesPerNode + 2 * sizeof(Value*) * node.inputs.size();
  for (const Origin& origin : node.origins) {
    bytes += 2 * origin.name.size();
  }
  return bytes;
}

}  // namespace

std::string Describe(const std::vector<Origin>& origins) {
  const auto describe = [](const Origin& origin) {
    return Format("{} (node \"{}\")", origin.op_type, origin.name);
  };
  return Join(origins, describe, " + ");
}

std::string_view NameOf(ControlFlow control) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"if", "loop", "make_sequence", "split_to_sequence", "insert", "erase", "element_at",
       "length", "join", "wrap", "has_value", "unwrap", "next_key", "text"});
  return kNames[static_cast<size_t>(control)];
}

std::optional<int64_t> ValueType::rank() const {
  if (!info.shape) return std::nullopt;
  return std::ssize(*info.shape);
}

bool Node::HasEffects() const {
  const auto has_effects = [](const Body& body) {
    return body.graph && std::ranges::any_of(body.graph->nodes(), &Node::HasEffects);
  };
  return op != nullptr ? op->has_effects : std::ranges::any_of(bodies, has_effects);
}

ops::Signature Node::signature() const {
  ops::Signature signature{attributes, {}, {}, allows_winograd};
  for (const Value* input : inputs) {
    signature.inputs.push_back(input != nullptr ? std::optional(input->info) : std::nullopt);
  }
  for (const Value* output : outputs) {
    signature.outputs.push_back(output->info);
  }
  return signature;
}

void Graph::CheckInterrupt() const {
  if (shared_->check_interrupt) shared_->check_interrupt();
}

ops::StringPool& Graph::strings() {
  if (!shared_->strings) shared_->strings = std::make_shared<ops::StringPool>();
  return *shared_->strings;
}

Value* Graph::NewValue(ValueType type) {
  if (type.dtype() == DataType::kString) strings();
  budget().SpendOnGraph(BytesOf(type));
  return maybe_unused_.emplace_back(&values_.emplace_back(Value{std::move(type), this}));
}

std::shared_ptr<Graph> Graph::NewBody(bool is_retry) {
  std::shared_ptr<Graph> body(new Graph(shared_));
  body->parent_ = this;
  body->depth_ = depth_ + 1;
  body->retries_ = retries_ + (is_retry ? 1 : 0);
  body->origins_ = origins_;
  return body;
}

Value* Graph::Capture(Value* value) {
  if (value == nullptr || value->graph == this) return value;
  if (value->constant) return Constant(*value->constant);
  Value* outer = parent_->Capture(value);
  Value*& counterpart = counterparts_[outer];
  if (counterpart == nullptr) {
    captured_.push_back(outer);
    counterpart = NewValue(*outer);
    counterpart->uses = 1;
  }
  return counterpart;
}

Value* Graph::AddInput(ValueType type) {
  Value* input = inputs_.emplace_back(NewValue(std::move(type)));
  input->uses = 1;
  return input;
}

std::vector<Value*> Graph::inputs() const {
  std::vector<Value*> all = inputs_;
  for (const Value* outer : captured_) {
    all.push_back(counterparts_.at(outer));
  }
  return all;
}

void Graph::AddOutput(Value* value) {
  FollowReplacements(value);
  Value* output = outputs_.emplace_back(Capture(value));
  ++output->uses;
  if (shared_->keeps_float32) ReadAsStored(*this, output);
}

void Graph::SetOutput(size_t index, Value* value) {
  ++value->uses;
  --maybe_unused_.emplace_back(std::exchange(outputs_[index], value))->uses;
}

Value* Graph::Constant(ConstantTensor tensor) {
  const bool has_values = ops::TensorInfo::CanHoldValues(tensor.dtype(), tensor.count());
  Value* value = NewValue({has_values ? ops::TensorInfo::WithValues(tensor.Read().view)
                                      : ops::TensorInfo::Of(tensor.dtype(), tensor.shape())});
  value->constant = std::move(tensor);
  return value;
}

Value* Graph::WidenedLater(ConstantTensor tensor) {
  Value* stored = Constant(std::move(tensor));
  const ops::Definition& cast = ops::FindOperator("cast");
  const ops::Attributes attributes = cast.Resolve({{"to", "float32"}});
  return Insert({&cast, attributes, {stored}, {}, origins_},
                {{{DataType::kFloat32, stored->info.shape}}})[0];
}

Value* Graph::Integers(const Sizes& values) {
  return Constant(IntegerArray(DataType::kInt64, {std::ssize(values)}, values));
}

Value* Graph::Scalar(DataType dtype, double value) {
  if (dtype == DataType::kString && value == 0) {
    ops::String empty = nullptr;
    return Constant(Array::CopyOf({static_cast<void*>(&empty), {}, dtype}));
  }
  return Constant(ConvertArray(ops::Tensor(&value, {}, DataType::kFloat64), dtype));
}

std::vector<ConstantTensor> Graph::Fold(const Node& node,
                                        const std::vector<ops::TensorInfo>& results) const {
  CheckInterrupt();
  if (node.op->has_effects) return {};
  try {
    return shared_->folder.Fold(node, results);
  } catch (const Error&) {
    if (parent_ == nullptr) throw;
    return {};  // A body may never run.
  }
}

std::vector<Value*> Graph::ApplyForAll(std::string_view op, std::vector<Value*> inputs,
                                       const ops::Attributes& attributes) {
  const ops::Definition& definition = ops::FindOperator(op);
  return shared_->keeps_float32 ? ApplyInFloat32(*this, definition, inputs, attributes)
                                : ApplyAsGiven(definition, std::move(inputs), attributes);
}

std::vector<Value*> Graph::ApplyAsGiven(const ops::Definition& op, std::vector<Value*> inputs,
                                        const ops::Attributes& attributes) {
  inputs.resize(op.InputCount(inputs.size()));
  Node node{&op, op.Resolve(attributes), std::move(inputs), {}, origins_};
  std::vector<const ops::TensorInfo*> infos;
  infos.reserve(node.inputs.size());
  for (Value*& input : node.inputs) {
    input = Capture(input);
    if (input != nullptr && !input->is_tensor()) {
      Fail("it needs a tensor, but got {}", input->is_sequence ? "a sequence" : "an optional");
    }
    infos.push_back(input != nullptr ? &input->info : nullptr);
  }
  std::vector<ops::TensorInfo> results = op.Infer(node.attributes, infos);
  for (ConstantTensor& constant : Fold(node, results)) {
    node.outputs.push_back(Constant(std::move(constant)));
  }
  if (!node.outputs.empty()) return node.outputs;

  std::vector<ValueType> types;
  types.reserve(results.size());
  for (ops::TensorInfo& result : results) {
    types.push_back({std::move(result)});
  }
  return Insert(std::move(node), types);
}

std::vector<Value*> Graph::AddControlFlow(ControlFlow control, std::vector<Value*> inputs,
                                          const std::vector<ValueType>& outputs,
                                          ops::Attributes attributes, std::vector<Body> bodies) {
  for (Value*& input : inputs) {
    input = Capture(input);
  }
  for (const Body& body : bodies) {
    if (!body.graph) continue;
    body.graph->Compact();
    inputs.insert(inputs.end(), body.graph->captured_.begin(), body.graph->captured_.end());
  }
  return Insert(
      {nullptr, std::move(attributes), std::move(inputs), {}, origins_, control, std::move(bodies)},
      outputs);
}

std::vector<Value*> Graph::Insert(Node node, const std::vector<ValueType>& outputs) {
  budget().SpendOnGraph(BytesOf(node));
  Node& added = *nodes_.insert(position_, std::move(node));
  for (Value* input : added.inputs) {
    if (input != nullptr) ++input->uses;
  }
  for (const ValueType& type : outputs) {
    added.outputs.emplace_back(NewValue(type))->producer = &added;
  }
  return added.outputs;
}

void Graph::InsertBefore(Position position, std::vector<Origin> origins) {
  CheckInterrupt();
  position_ = position;
  origins_ = std::move(origins);
}

void Graph::Replace(Value* value, Value* replacement) {
  value->replacement = replacement;
  if (replacement->name.empty()) replacement->name = value->name;
  replacement->uses += std::exchange(value->uses, 0);
  maybe_unused_.push_back(value);
}

void Graph::Refresh(Node& node) { std::ranges::for_each(node.inputs, FollowReplacements); }

void Graph::DropUnused() {
  while (!maybe_unused_.empty()) {
    Value* value = maybe_unused_.back();
    maybe_unused_.pop_back();
    if (value->uses > 0 || (value->producer != nullptr && value->producer->HasEffects())) continue;
    value->constant.reset();
    Node* node = std::exchange(value->producer, nullptr);
    const auto is_dropped = [](const Value* output) { return output->producer == nullptr; };
    if (node == nullptr || !std::ranges::all_of(node->outputs, is_dropped)) continue;
    node->is_dead = true;
    node->origins = std::vector<Origin>();
    node->attributes = {};
    Refresh(*node);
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

void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit) {
  for (const Node& node : graph.nodes()) {
    for (const Body& body : node.bodies) {
      if (body.graph) ForEachGraph(*body.graph, visit);
    }
  }
  visit(graph);
}

std::optional<double> ScalarOf(const Value* value) {
  if (value == nullptr || !value->constant || value->constant->count() != 1) return std::nullopt;
  const Array wide = ConvertArray(value->constant->Read().view, DataType::kFloat64);
  return *static_cast<const double*>(wide.view.data());
}

}  // namespace infini::engine
