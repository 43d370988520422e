#pragma once

#include <map>

#include "provider/values.h"

namespace infini::provider {

// Of a graph's inputs, by name.
using Origins = std::map<std::string, Origin>;
Origins OriginsIn(Ort::ConstGraph graph);

// Some nodes of ONNX Runtime's graph, in the graph builder. What they read from elsewhere becomes
// an input of its name, or a constant.
class Subgraph {
 public:
  Subgraph(Ort::ConstGraph graph, Origins origins, const LoadOptions& options);

  // After the nodes that it reads from. If it throws, the node's outputs count as from elsewhere.
  void Add(Ort::ConstNode node);
  Model Build(const std::vector<Ort::ConstValueInfo>& outputs);

 private:
  const GraphValue& Find(Ort::ConstValueInfo value);

  GraphBuilder builder_;
  Origins origins_;
  int64_t opset_ = 0;
  std::map<std::string, GraphValue> values_;
};

}  // namespace infini::provider
