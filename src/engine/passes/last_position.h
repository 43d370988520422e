#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Cuts an output to the last index of its second axis from the end, and computes no other where
// the nodes before it treat each on its own. Throws Error if it has no such axis.
void KeepLastPosition(Graph& graph, size_t output);

}  // namespace infini::engine
