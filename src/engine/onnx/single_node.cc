#include "engine/onnx/single_node.h"

#include "engine/graph_operands.h"
#include "engine/onnx/operator_set.h"

namespace infini::engine::onnx {
namespace {

// Its texts point into the given value.
struct AttributeWriter {
  AttributeProto& proto;

  void operator()(int64_t value) const {
    proto.type = AttributeProto::kInt;
    proto.integer = value;
  }
  void operator()(float value) const {
    proto.type = AttributeProto::kFloat;
    proto.number = value;
  }
  void operator()(const std::string& value) const {
    proto.type = AttributeProto::kString;
    proto.text = value;
  }
  void operator()(const std::vector<int64_t>& values) const {
    proto.type = AttributeProto::kInts;
    proto.integers = values;
  }
  void operator()(const std::vector<float>& values) const {
    proto.type = AttributeProto::kFloats;
    proto.numbers = values;
  }
  void operator()(const std::vector<std::string>& values) const {
    proto.type = AttributeProto::kStrings;
    proto.texts.assign(values.begin(), values.end());
  }
  void operator()(const rt::TensorView& tensor) const {
    proto.type = AttributeProto::kTensor;
    proto.array = CopyForConstant(tensor);
  }
};

}  // namespace

Terms LowerNode(Graph& graph, const OnnxOperator& op, Terms inputs) {
  NodeProto proto;
  proto.op_type = op.type;
  proto.domain = op.domain;
  const Lowering* lowering = OperatorSet::LoweringOf(proto);
  if (lowering == nullptr) Fail(Error::Kind::kNotSupported, "the operator is not supported");
  if (IsStandardDomain(op.domain)) CheckOpset(op.opset);
  for (const bool is_wanted : op.wanted_outputs) {
    proto.outputs.emplace_back(is_wanted ? "wanted" : "");
  }
  proto.attributes.resize(op.attributes.size());
  std::vector<BoundAttribute> attributes;
  for (const auto& [name, value] : op.attributes) {
    AttributeProto& attribute = proto.attributes[attributes.size()];
    std::visit(AttributeWriter{attribute}, value);
    attributes.push_back({name, &attribute, nullptr});
  }
  graph.budget().EarnForModelFile(ImportedBytes(attributes));

  const ModelBytes no_file("");
  TensorReader reader(no_file, nullptr, graph);
  OnnxNode node(proto, op.opset, std::move(inputs), std::move(attributes), graph, reader);
  Terms outputs = (*lowering)(node);
  node.CheckAllWasRead();
  outputs.resize(op.wanted_outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (!op.wanted_outputs[index]) {
      outputs[index] = nullptr;
    } else if (outputs[index] == nullptr) {
      Fail(Error::Kind::kNotSupported, "output {} is not supported", index);
    }
  }
  return outputs;
}

}  // namespace infini::engine::onnx
