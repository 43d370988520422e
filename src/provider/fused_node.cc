#include "provider/fused_node.h"

#include <algorithm>

#include "base/format.h"

namespace infini::provider {
namespace {

Model ModelOf(Ort::ConstGraph graph, Ort::ConstNode fused, const Origins& origins,
              const LoadOptions& options) {
  Subgraph subgraph(graph, origins, options);
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    subgraph.Add(node);
  }
  return subgraph.Build(fused.GetOutputs());
}

}  // namespace

FusedNode::FusedNode(Ort::ConstGraph subgraph, Ort::ConstNode node, const Origins& origins,
                     const LoadOptions& options)
    : OrtNodeComputeInfo{}, model_(ModelOf(subgraph, node, origins, options)) {
  const std::vector<Ort::ConstValueInfo> inputs = node.GetInputs();
  for (const TensorSpec& spec : model_.inputs()) {
    const auto found = std::ranges::find(
        inputs, spec.name, [](const Ort::ConstValueInfo& input) { return input.GetName(); });
    if (found == inputs.end()) Fail("ONNX Runtime does not pass the input \"{}\"", spec.name);
    input_positions_.push_back(found - inputs.begin());
  }

  ort_version_supported = kOldestApi;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return StatusOf([&] { static_cast<FusedNode*>(self)->Run(Ort::KernelContext(context)); });
  };
}

void FusedNode::Run(Ort::KernelContext context) const {
  Model::Inputs inputs;
  for (size_t index = 0; index < input_positions_.size(); ++index) {
    inputs.emplace(model_.inputs()[index].name, ViewOf(context.GetInput(input_positions_[index])));
  }
  RunOptions options;
  options.allocate_output = [&](size_t output, const Model::Shape& shape) {
    return context.GetOutput(output, shape).GetTensorMutableRawData();
  };
  model_.Run(inputs, {}, options);
}

}  // namespace infini::provider
