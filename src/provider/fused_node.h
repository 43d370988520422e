#pragma once

#include "infini/engine.h"
#include "provider/subgraph.h"

namespace infini::provider {

// The one node that stands for a claimed subgraph in ONNX Runtime. Any number of threads may run
// it.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(Ort::ConstGraph subgraph, Ort::ConstNode node, const Origins& origins,
            const LoadOptions& options);

 private:
  void Run(Ort::KernelContext context) const;

  Model model_;
  std::vector<size_t> input_positions_;  // Of the model's inputs, among the node's.
};

}  // namespace infini::provider
