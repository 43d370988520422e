#pragma once

#include "engine/bridge/runtime.h"
#include "engine/graph/graph.h"
#include "infini/engine/model.h"

namespace infini::engine {

// Rewrites a finished graph and its bodies for the runtime's device. `last_positions` are the
// indices of the outputs that the option of that name lists.
void RunPasses(Graph& graph, const InfiniOpsRuntime& runtime, const LoadOptions& options,
               const std::vector<size_t>& last_positions);

}  // namespace infini::engine
