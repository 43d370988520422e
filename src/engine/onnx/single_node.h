#pragma once

#include "engine/graph/control_flow.h"
#include "infini/engine/graph_builder.h"

namespace infini::engine::onnx {

// Lowers a node that comes without a file. Gives each output that is wanted, and null for the rest.
Terms LowerNode(Graph& graph, const OnnxOperator& op, Terms inputs);

}  // namespace infini::engine::onnx
