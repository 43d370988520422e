#pragma once

#include "engine/passes/rewriter.h"

namespace infini::engine {

// Writes the operators of language models with plainer ones, where those are to be preferred.
// `is_served` tells whether a node can stay as it is.
void Decompose(Graph& graph, const KernelCheck& is_served);

}  // namespace infini::engine
