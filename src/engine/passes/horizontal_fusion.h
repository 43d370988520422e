#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Makes one matmul of those that multiply the same tensor by encoded weights, such as a layer's
// query, key and value. Threads then meet less often, and share the work more evenly.
void FuseHorizontally(Graph& graph);

}  // namespace infini::engine
