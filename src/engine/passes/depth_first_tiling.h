#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Where cheap steps pass on images that are larger than `cache_bytes`, their time goes on memory.
// Such a chain is run in tiles of rows instead, each from its first step to its last.
void TileDepthFirst(Graph& graph, int64_t cache_bytes);

}  // namespace infini::engine
