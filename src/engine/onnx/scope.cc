#include "engine/onnx/scope.h"

#include <algorithm>

#include "base/format.h"
#include "engine/onnx/node_order.h"

namespace infini::engine::onnx {

Scope::Scope(ImportState& state, const Call& call, Graph& graph, Scope* outer)
    : state_(state), call_(call), graph_(graph), outer_(outer) {
  if (state_.depth > kMaxNesting) RefuseNesting();
  ++state_.depth;
}

void Scope::AddInitializers(const GraphProto& proto) {
  for (const TensorProto& tensor : proto.initializers) {
    initializers_[tensor.name] = &tensor;
  }
  for (const SparseTensorProto& tensor : proto.sparse_initializers) {
    initializers_[tensor.values.name] = &tensor;
  }
}

Value* Scope::Read(const Initializer& initializer) {
  if (const auto* dense = std::get_if<const TensorProto*>(&initializer)) {
    return graph_.Constant(state_.reader.Read(**dense));
  }
  return state_.reader.Read(*std::get<const SparseTensorProto*>(initializer), graph_);
}

Array Scope::ReadInitializer(std::string_view name) {
  const Value* value = Read(initializers_.at(name));
  if (!value->constant) {
    Fail(Error::Kind::kNotSupported,
         "the sparse tensor \"{}\" is too large to be an input's default; store it dense", name);
  }
  return value->constant->Keep();
}

void Scope::DefineInput(std::string_view name, Value* value) {
  if (!values_.emplace(name, value).second) Fail("the value \"{}\" is defined twice", name);
}

Value* Scope::Find(std::string_view name) {
  if (name.empty()) return nullptr;
  if (const auto found = values_.find(name); found != values_.end()) {
    return graph_.Capture(found->second);
  }
  if (const auto found = unsupported_.find(name); found != unsupported_.end()) {
    Fail(Error::Kind::kNotSupported, "the value \"{}\" is {}, which is not supported", name,
         found->second);
  }
  if (HasInitializer(name)) return values_[name] = Read(initializers_.at(name));
  if (outer_ == nullptr) {
    Fail("the value \"{}\" is not an input, an initializer or the output of a node", name);
  }
  return graph_.Capture(outer_->Find(name));
}

Value* Scope::FindOutput(std::string_view name) {
  Value* value = Find(name);
  if (value == nullptr) Fail("the output \"{}\" has no value", name);
  return value;
}

void Scope::ImportNodes(const std::vector<NodeProto>& nodes) {
  const std::vector<Origin> outer_origins = graph_.origins();
  size_t done = 0;
  for (const NodeProto* node : SortNodes(nodes)) {
    if (state_.depth == 1) graph_.TellProgress("importing", done++, nodes.size());
    const Origin origin = OriginOf(*node);
    WithContext([&] { return Describe({origin}); },
                [&] { ImportNode(*node, {origin.op_type, call_.prefix + origin.name}); });
  }
  graph_.InsertBefore(graph_.nodes().end(), outer_origins);
}

Terms Scope::ImportBody(const GraphProto& proto, Graph& target, const Terms& inputs) {
  Scope body(state_, call_, target, this);
  body.AddInitializers(proto);
  // Old files list their initializers as further inputs.
  const auto is_initializer = [&](const ValueInfoProto& input) {
    return body.HasInitializer(input.name);
  };
  if (proto.inputs.size() < inputs.size() ||
      !std::all_of(proto.inputs.begin() + std::ssize(inputs), proto.inputs.end(), is_initializer)) {
    Fail("its body must take {} inputs, but takes {}", inputs.size(), proto.inputs.size());
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    body.DefineInput(proto.inputs[index].name, inputs[index]);
  }
  body.ImportNodes(proto.nodes);
  Terms outputs;
  for (const ValueInfoProto& output : proto.outputs) {
    outputs.emplace_back(body.FindOutput(output.name));
  }
  return outputs;
}

// One that refers to an attribute which the call leaves out is left out too.
std::vector<BoundAttribute> Scope::BindAttributes(const NodeProto& node) {
  std::vector<BoundAttribute> bound;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      bound.push_back({attribute.name, &attribute, this});
      continue;
    }
    const auto given =
        std::ranges::find(call_.attributes, attribute.reference, &BoundAttribute::name);
    if (given == call_.attributes.end()) continue;
    bound.push_back({attribute.name, given->proto, given->home != nullptr ? given->home : this});
  }
  return bound;
}

Terms Scope::FindInputs(const NodeProto& node) {
  Terms inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string_view name : node.inputs) {
    inputs.emplace_back(Find(name));
  }
  return inputs;
}

void Scope::ImportNode(const NodeProto& proto, const Origin& origin) {
  graph_.InsertBefore(graph_.nodes().end(), {origin});
  Terms inputs = FindInputs(proto);
  std::vector<BoundAttribute> attributes = BindAttributes(proto);
  graph_.budget().SpendOnGraph(ImportedBytes(attributes));
  Terms outputs;
  if (const FunctionProto* function = state_.operators.FunctionOf(proto)) {
    outputs =
        Inline(*function, inputs,
               {function->opset.value_or(call_.opset), std::move(attributes), origin.name + "/"});
  } else {
    const Lowering* lowering = OperatorSet::LoweringOf(proto);
    if (lowering == nullptr) Fail(Error::Kind::kNotSupported, "the operator is not supported");
    OnnxNode node(proto, call_.opset, std::move(inputs), std::move(attributes), graph_,
                  state_.reader);
    outputs = (*lowering)(node);
    node.CheckAllWasRead();
  }

  for (size_t index = 0; index < proto.outputs.size(); ++index) {
    const std::string_view name = proto.outputs[index];
    if (name.empty()) continue;
    if (index >= outputs.size() || outputs[index] == nullptr) {
      unsupported_[name] = Format("output {} of {}", index, Describe({origin}));
      continue;
    }
    if (HasInitializer(name)) Fail("the value \"{}\" is defined twice", name);
    DefineInput(name, outputs[index]);
    Value* computed =
        outputs[index]->unrounded != nullptr ? Term(outputs[index]->unrounded) : outputs[index];
    if (state_.depth == 1 && computed->name.empty()) computed->name = name;
  }
}

Terms Scope::Inline(const FunctionProto& function, const Terms& inputs, Call call) {
  if (inputs.size() > function.inputs.size()) {
    Fail("the function takes {} inputs, but gets {}", function.inputs.size(), inputs.size());
  }
  for (const AttributeProto& fallback : function.defaults) {
    call.attributes.push_back({fallback.name, &fallback, nullptr});
  }
  Scope body(state_, call, graph_, nullptr);
  for (size_t index = 0; index < function.inputs.size(); ++index) {
    body.DefineInput(function.inputs[index], index < inputs.size() ? inputs[index] : Term());
  }
  body.ImportNodes(function.nodes);
  Terms outputs;
  for (const std::string_view name : function.outputs) {
    outputs.emplace_back(body.Find(name));
  }
  return outputs;
}

}  // namespace infini::engine::onnx
