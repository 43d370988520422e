#pragma once

#include "engine/passes/rewriter.h"

namespace infini::engine {

// Replaces each node that the device does not serve by its operator's decomposition, if the device
// serves all of that. Otherwise the node stays whole, since the CPU runs it faster than its parts.
void ApplyDecompositions(Graph& graph, const KernelCheck& is_served);

}  // namespace infini::engine
