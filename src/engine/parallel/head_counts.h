#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Exporters cut a width into heads, and join them again, with a size of -1. Inference finds that
// size only if it can prove that the batch and the tokens stay the same. This takes them to, and
// states the size. Where that is wrong, the reshape fails as it runs.
void StateHeads(Graph& graph);

}  // namespace infini::engine
