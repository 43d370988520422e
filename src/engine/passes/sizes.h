#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Exporters work out the same few sizes in every layer, from whichever tensor is at hand. This
// takes each from the first tensor that has it, which makes those nodes common subexpressions.
void ReadSizesAtTheirSource(Graph& graph);

}  // namespace infini::engine
