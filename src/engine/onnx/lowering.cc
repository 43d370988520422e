#include "engine/onnx/lowering.h"

#include <algorithm>
#include <utility>

#include "engine/graph/sequences.h"
#include "engine/onnx/scope.h"

namespace infini::engine::onnx {
namespace {

// Keeps the arithmetic of lowerings on their attributes far from overflow.
constexpr int64_t kMaxCount = (int64_t{1} << 31) - 1;

}  // namespace

size_t ImportedBytes(const std::vector<BoundAttribute>& attributes) {
  size_t bytes = sizeof(NodeProto);
  for (const BoundAttribute& attribute : attributes) {
    const AttributeProto& proto = *attribute.proto;
    bytes += sizeof(int64_t) * (proto.integers.size() + proto.numbers.size()) + proto.text.size();
    for (const std::string_view text : proto.texts) {
      bytes += sizeof(std::string) + text.size();
    }
  }
  return bytes;
}

OnnxNode::OnnxNode(const NodeProto& proto, int64_t opset, Terms inputs,
                   std::vector<BoundAttribute> attributes, Graph& graph, TensorReader& reader)
    : proto_(proto),
      opset_(opset),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      graph_(graph),
      reader_(reader),
      is_read_(attributes_.size()) {}

Term OnnxNode::RawInput(size_t index) {
  inputs_read_ = std::max(inputs_read_, index + 1);
  return index < inputs_.size() ? inputs_[index] : Term();
}

Term OnnxNode::OptionalInput(size_t index) { return Unwrap(RawInput(index)); }

Term OnnxNode::Input(size_t index) {
  const Term input = OptionalInput(index);
  if (input == nullptr) Fail("input {} is missing", index);
  return input;
}

Terms OnnxNode::Inputs(size_t first) {
  Terms inputs = {Input(first)};
  for (size_t index = first + 1; index < inputs_.size(); ++index) {
    inputs.push_back(Input(index));
  }
  return inputs;
}

Term OnnxNode::IntegersSince(int64_t opset, size_t input, std::string_view attribute) {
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
  return std::ranges::count(attributes_, name, &BoundAttribute::name) > 0;
}

const BoundAttribute* OnnxNode::TakeBound(std::string_view name, AttributeProto::Type type) {
  const auto found = std::ranges::find(attributes_, name, &BoundAttribute::name);
  if (found == attributes_.end()) return nullptr;
  if (type != AttributeProto::kUndefined && found->proto->type != type) {
    Fail("attribute \"{}\" has the wrong type", name);
  }
  is_read_[found - attributes_.begin()] = true;
  return &*found;
}

const AttributeProto* OnnxNode::Take(std::string_view name, AttributeProto::Type type) {
  const BoundAttribute* bound = TakeBound(name, type);
  return bound != nullptr ? bound->proto : nullptr;
}

void OnnxNode::Ignore(std::string_view name) { Take(name, AttributeProto::kUndefined); }

void OnnxNode::RequireDefault(std::string_view name, int64_t usual) {
  const int64_t value = Int(name, usual);
  if (value != usual)
    Fail(Error::Kind::kNotSupported, "{} is not supported with the value {}, only {}", name, value,
         usual);
}

int64_t OnnxNode::Int(std::string_view name, std::optional<int64_t> otherwise) {
  if (const AttributeProto* attribute = Take(name, AttributeProto::kInt)) return attribute->integer;
  if (!otherwise) Fail("attribute \"{}\" is missing", name);
  return *otherwise;
}

int64_t OnnxNode::PositiveInt(std::string_view name, std::optional<int64_t> otherwise) {
  const int64_t value = Int(name, otherwise);
  if (value < 1 || value > kMaxCount)
    Fail("{} must be from 1 to {}, but is {}", name, kMaxCount, value);
  return value;
}

double OnnxNode::Float(std::string_view name, float otherwise) {
  const AttributeProto* attribute = Take(name, AttributeProto::kFloat);
  return attribute != nullptr ? attribute->number : otherwise;
}

double OnnxNode::Seed() {
  const AttributeProto* attribute = Take("seed", AttributeProto::kUndefined);
  return attribute != nullptr ? attribute->number + static_cast<double>(attribute->integer) : 0;
}

std::string_view OnnxNode::String(std::string_view name, std::string_view otherwise) {
  const AttributeProto* attribute = Take(name, AttributeProto::kString);
  return attribute != nullptr ? attribute->text : otherwise;
}

std::string_view OnnxNode::Choice(std::string_view name,
                                  std::initializer_list<std::string_view> choices) {
  const std::string_view given = String(name, *choices.begin());
  if (std::ranges::count(choices, given) == 0) {
    Fail("{} must be one of {}, but is \"{}\"", name, Join(choices), given);
  }
  return given;
}

DataType OnnxNode::Type(std::string_view name, DataType otherwise) {
  const int64_t number = Int(name, 0);
  return number != 0 ? ToDataType(number) : otherwise;
}

ops::Ints OnnxNode::Ints(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kInts);
  return attribute != nullptr ? attribute->integers : ops::Ints{};
}

std::vector<float> OnnxNode::Floats(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kFloats);
  return attribute != nullptr ? attribute->numbers : std::vector<float>{};
}

std::vector<std::string_view> OnnxNode::Strings(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kStrings);
  return attribute != nullptr ? attribute->texts : std::vector<std::string_view>{};
}

ops::Ints OnnxNode::PerAxis(std::string_view name, int64_t length, int64_t lowest) {
  ops::Ints values = Ints(name);
  if (values.empty()) values.assign(length, lowest);
  const auto in_range = [&](int64_t value) { return value >= lowest && value <= kMaxCount; };
  if (std::ssize(values) != length || !std::ranges::all_of(values, in_range)) {
    Fail("{} must be {} integers from {} to {}, but is {}", name, length, lowest, kMaxCount,
         ListText(values));
  }
  return values;
}

Term OnnxNode::Tensor(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kTensor);
  if (attribute == nullptr) return nullptr;
  if (attribute->array) return graph_.Constant(*attribute->array);
  if (!attribute->tensor) Fail("attribute \"{}\" holds no tensor", name);
  return graph_.Constant(reader_.Read(*attribute->tensor));
}

Term OnnxNode::SparseTensor(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kSparseTensor);
  if (attribute == nullptr) return nullptr;
  if (!attribute->sparse_tensor) Fail("attribute \"{}\" holds no tensor", name);
  return reader_.Read(*attribute->sparse_tensor, graph_);
}

ValueType OnnxNode::DeclaredType(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kTypeProto);
  if (attribute == nullptr || !attribute->type_proto) Fail("attribute \"{}\" is missing", name);
  return ToValueType(*attribute->type_proto);
}

const GraphProto& OnnxNode::DeclaredBody(std::string_view name) {
  const AttributeProto* attribute = Take(name, AttributeProto::kGraph);
  if (attribute == nullptr || !attribute->graph) Fail("attribute \"{}\" is missing", name);
  return *attribute->graph;
}

BodyImport OnnxNode::Body(std::string_view name) {
  const GraphProto* body = &DeclaredBody(name);
  return
      [body, home = TakeBound(name, AttributeProto::kGraph)->home](
          Graph& target, const Terms& inputs) { return home->ImportBody(*body, target, inputs); };
}

void OnnxNode::ReplaceInputs(Terms inputs) {
  CheckInputsWereRead();
  inputs_ = std::move(inputs);
  inputs_read_ = 0;
}

// The opset says nothing about the operators of other domains.
std::string OnnxNode::VersionText() const {
  return IsStandardDomain(proto_.domain) ? Format(" in opset {}", opset_) : "";
}

void OnnxNode::CheckInputsWereRead() const {
  for (size_t index = inputs_read_; index < inputs_.size(); ++index) {
    if (inputs_[index] != nullptr)
      Fail(Error::Kind::kNotSupported, "input {} is not supported{}", index, VersionText());
  }
}

void OnnxNode::CheckAllWasRead() const {
  CheckInputsWereRead();
  for (size_t index = 0; index < is_read_.size(); ++index) {
    if (!is_read_[index]) {
      Fail(Error::Kind::kNotSupported, "attribute \"{}\" is not supported{}",
           attributes_[index].name, VersionText());
    }
  }
}

const Lowerings& AllLowerings() {
  static const Lowerings all = [] {
    Lowerings lowerings;
    for (const auto add : {AddActivationLowerings,
                           AddAttentionLowerings,
                           AddCastLowerings,
                           AddCollectiveLowerings,
                           AddControlLowerings,
                           AddEinsumLowerings,
                           AddElementwiseLowerings,
                           AddExpertLowerings,
                           AddGeneratorLowerings,
                           AddImageLowerings,
                           AddIndexingLowerings,
                           AddLayerLowerings,
                           AddLinearAttentionLowerings,
                           AddLossLowerings,
                           AddMachineLearningLowerings,
                           AddMicrosoftAttentionLowerings,
                           AddMicrosoftDecoderLowerings,
                           AddMicrosoftGateLowerings,
                           AddMicrosoftLowerings,
                           AddMicrosoftQuantizedLowerings,
                           AddMovementLowerings,
                           AddNormalizationLowerings,
                           AddPackingLowerings,
                           AddQuantizationLowerings,
                           AddRandomLowerings,
                           AddRecurrentLowerings,
                           AddReductionLowerings,
                           AddResizeLowerings,
                           AddSequenceLowerings,
                           AddSignalLowerings,
                           AddTextLowerings}) {
      add(lowerings);
    }
    return lowerings;
  }();
  return all;
}

Lowering As(std::string op) {
  return [op = std::move(op)](OnnxNode& node) {
    const Terms inputs = node.Inputs();
    return inputs[0].With(op, {inputs.begin() + 1, inputs.end()});
  };
}

}  // namespace infini::engine::onnx
