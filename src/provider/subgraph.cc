#include "provider/subgraph.h"

#include "base/format.h"

namespace infini::provider {

Origins OriginsIn(Ort::ConstGraph graph) {
  const Ort::ConstNode parent = graph.GetParentNode();
  std::vector<Ort::ConstValueInfo> inputs = graph.GetInputs();
  // A loop's counter keeps its shape.
  if (parent != nullptr && parent.GetOperatorType() == "Loop") inputs.erase(inputs.begin());
  Origins origins;
  for (const Ort::ConstValueInfo& input : inputs) {
    origins[input.GetName()] = parent == nullptr ? Origin::kCaller : Origin::kCarried;
  }
  return origins;
}

Subgraph::Subgraph(Ort::ConstGraph graph, Origins origins, const LoadOptions& options)
    : builder_(options), origins_(std::move(origins)) {
  for (const Ort::OperatorSet& set : graph.GetOperatorSets()) {
    if (set.domain.empty() || set.domain == "ai.onnx") opset_ = set.version;
  }
}

const GraphValue& Subgraph::Find(Ort::ConstValueInfo value) {
  const std::string name = value.GetName();
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const Origin origin = origins_.contains(name) ? origins_.at(name) : Origin::kOther;
  GraphValue added = value.IsConstantInitializer() ? AddConstant(builder_, value)
                                                   : AddInput(builder_, value, origin);
  return values_.emplace(name, std::move(added)).first->second;
}

void Subgraph::Add(Ort::ConstNode node) {
  std::deque<Ort::Value> tensors;
  const OnnxOperator op = OperatorOf(node, opset_, tensors);
  const std::vector<Ort::ConstValueInfo> outputs = node.GetOutputs();
  for (const Ort::ConstValueInfo& output : outputs) {
    if (output != nullptr && !CanBeShared(output))
      Fail(Error::Kind::kNotSupported, "the type of \"{}\" cannot be shared", output.GetName());
  }
  std::vector<GraphOperand> inputs;
  for (const Ort::ConstValueInfo& input : node.GetInputs()) {
    inputs.push_back(input != nullptr ? GraphOperand(Find(input)) : GraphOperand(std::nullopt));
  }

  const std::vector<GraphValue> results = builder_.ApplyOnnx(op, inputs);
  std::map<std::string, GraphValue> named;
  auto result = results.begin();
  for (const Ort::ConstValueInfo& output : outputs) {
    if (output == nullptr) continue;
    // ONNX Runtime allocates the output, by the type that it has inferred.
    if (result->spec().dtype != TypeOf(output))
      Fail(Error::Kind::kNotSupported, "the engines differ on the type of \"{}\"",
           output.GetName());
    named.emplace(output.GetName(), *result++);
  }
  values_.merge(named);
}

Model Subgraph::Build(const std::vector<Ort::ConstValueInfo>& outputs) {
  GraphBuilder::Outputs named;
  for (const Ort::ConstValueInfo& output : outputs) {
    named.emplace_back(output.GetName(), values_.at(output.GetName()));
  }
  return builder_.Build(named);
}

}  // namespace infini::provider
