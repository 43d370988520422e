#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Keeps one of each set of nodes that compute the same, such as a mask that every layer makes anew.
// Nodes with several outputs, branches and loops stay.
void EliminateCommonSubexpressions(Graph& graph);

}  // namespace infini::engine
