#pragma once

#include "engine/passes/rewriter.h"

namespace infini::engine {

// Lets attention in float32 read keys and values of a 16-bit float where they are, with no copy.
void ReadHalfCachesInPlace(Graph& graph, const KernelCheck& has_own_kernel);

}  // namespace infini::engine
