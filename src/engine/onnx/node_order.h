#pragma once

#include <vector>

#include "engine/graph/graph.h"
#include "engine/onnx/proto.h"

namespace infini::engine::onnx {

// A node without a name goes by that of its first output.
Origin OriginOf(const NodeProto& node);

// The nodes, each after those that feed it; a sorted file keeps its order. Throws Error for a
// cycle.
std::vector<const NodeProto*> SortNodes(const std::vector<NodeProto>& nodes);

}  // namespace infini::engine::onnx
