#pragma once

#include "engine/bridge/runtime.h"
#include "engine/graph/graph.h"
#include "infini/engine/model.h"

namespace infini::engine {

// Rewrites a finished graph and its bodies for the runtime's device.
void RunPasses(Graph& graph, const InfiniOpsRuntime& runtime, const LoadOptions& options);

}  // namespace infini::engine
