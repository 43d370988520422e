#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Nodes fold as they are added, but not those that widen a stored weight: a pass may yet find a
// kernel that reads it as it is. These passes fold what is left of them, in the bodies too.

// Dequantisation, which from now on also folds as it is added.
void FoldDequantization(Graph& graph);
// The casts of Graph::WidenedLater as well.
void FoldWidening(Graph& graph);

}  // namespace infini::engine
