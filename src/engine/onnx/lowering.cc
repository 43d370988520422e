#include "engine/onnx/lowering.h"

#include <algorithm>
#include <utility>

#include "base/format.h"

namespace infini::engine::onnx {

OnnxNode::OnnxNode(const NodeProto& proto, int64_t opset, std::vector<Value*> inputs, Graph& graph,
                   TensorReader& reader)
    : proto_(proto),
      opset_(opset),
      inputs_(std::move(inputs)),
      graph_(graph),
      reader_(reader),
      is_read_(proto.attributes.size()) {}

Value* OnnxNode::Cast(Value* value, DataType dtype) const {
  if (value->dtype() == dtype) return value;
  return Apply("cast", {value}, {{"to", std::string(NameOf(dtype))}});
}

const std::vector<Value*>& OnnxNode::inputs() {
  inputs_read_ = inputs_.size();
  return inputs_;
}

Value* OnnxNode::OptionalInput(size_t index) {
  inputs_read_ = std::max(inputs_read_, index + 1);
  return index < inputs_.size() ? inputs_[index] : nullptr;
}

Value* OnnxNode::Input(size_t index) {
  Value* input = OptionalInput(index);
  if (input == nullptr) Fail("input {} is missing", index);
  return input;
}

Value* OnnxNode::IntegersSince(int64_t opset, size_t input, std::string_view attribute) {
  if (opset_ >= opset) return OptionalInput(input);
  if (OptionalInput(input) != nullptr) {
    Fail("{} is an attribute before opset {}, but comes as an input in opset {}", attribute, opset,
         opset_);
  }
  const ops::Ints values = Ints(attribute);
  return values.empty() ? nullptr : graph_.Integers(values);
}

bool OnnxNode::WantsOutput(size_t index) const {
  return index < proto_.outputs.size() && !proto_.outputs[index].empty();
}

bool OnnxNode::Has(std::string_view name) const {
  return std::ranges::count(proto_.attributes, name, &AttributeProto::name) > 0;
}

const AttributeProto* OnnxNode::Take(std::string_view name, AttributeProto::Type type) {
  const auto found = std::ranges::find(proto_.attributes, name, &AttributeProto::name);
  if (found == proto_.attributes.end()) return nullptr;
  if (type != AttributeProto::kUndefined && found->type != type) {
    Fail("attribute \"{}\" has the wrong type", name);
  }
  is_read_[found - proto_.attributes.begin()] = true;
  return &*found;
}

void OnnxNode::Ignore(std::string_view name) { Take(name, AttributeProto::kUndefined); }

int64_t OnnxNode::Int(std::string_view name, std::optional<int64_t> otherwise) {
  if (const AttributeProto* attribute = Take(name, AttributeProto::kInt)) return attribute->integer;
  if (!otherwise) Fail("attribute \"{}\" is missing", name);
  return *otherwise;
}

double OnnxNode::Float(std::string_view name, float otherwise) {
  const AttributeProto* attribute = Take(name, AttributeProto::kFloat);
  return attribute != nullptr ? attribute->number : otherwise;
}

std::string_view OnnxNode::String(std::string_view name, std::string_view otherwise) {
  const AttributeProto* attribute = Take(name, AttributeProto::kString);
  return attribute != nullptr ? attribute->text : otherwise;
}

ops::Ints OnnxNode::Ints(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kInts);
  return attribute != nullptr ? attribute->integers : ops::Ints{};
}

std::vector<float> OnnxNode::Floats(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kFloats);
  return attribute != nullptr ? attribute->numbers : std::vector<float>{};
}

Value* OnnxNode::Tensor(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kTensor);
  if (attribute == nullptr) return nullptr;
  if (!attribute->tensor) Fail("attribute \"{}\" holds no tensor", name);
  return graph_.Constant(reader_.Read(*attribute->tensor));
}

void OnnxNode::CheckAllWasRead() const {
  for (size_t index = inputs_read_; index < inputs_.size(); ++index) {
    if (inputs_[index] != nullptr) Fail("input {} is not supported in opset {}", index, opset_);
  }
  for (size_t index = 0; index < is_read_.size(); ++index) {
    if (!is_read_[index]) {
      Fail("attribute \"{}\" is not supported in opset {}", proto_.attributes[index].name, opset_);
    }
  }
}

const Lowerings& AllLowerings() {
  static const Lowerings all = [] {
    Lowerings lowerings;
    for (const auto add : {AddElementwiseLowerings, AddGeneratorLowerings, AddLayerLowerings,
                           AddMovementLowerings, AddStatisticsLowerings}) {
      add(lowerings);
    }
    return lowerings;
  }();
  return all;
}

Lowering As(std::string op) {
  return [op = std::move(op)](OnnxNode& node) { return node.Apply(op, node.inputs()); };
}

Value* AxesUpToRank(OnnxNode& node, Value* value, int64_t first, int64_t past_rank) {
  Graph& graph = node.graph();
  Value* rank = node.Apply("shape", {node.Apply("shape", {value})});
  Value* limit = node.Apply("add", {rank, graph.Integers({past_rank})});
  return node.Apply("range", {graph.Integers({first}), limit, graph.Integers({1})});
}

}  // namespace infini::engine::onnx
