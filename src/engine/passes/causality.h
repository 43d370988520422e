// Finds the convolutions that a model may have shifted, so that no output sees a later input.
#pragma once

#include <unordered_set>

#include "engine/graph/graph.h"

namespace infini::engine {

// A centred window reads later positions, so a causal model has to make up for that: it puts
// positions in front of the input, anywhere before the convolution, or cuts the last ones off the
// result. This errs toward finding too many.
std::unordered_set<const Node*> FindCausalConvs(Graph& graph);

}  // namespace infini::engine
