#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Cuts an output to the last index of its second axis from the end, and computes no other where
// the nodes before it treat each on its own. It must have that axis.
void KeepLastPosition(Graph& graph, size_t output);

}  // namespace infini::engine
