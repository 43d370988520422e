#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

struct SplitSettings {
  int rank;
  int ranks;
  // Float weights will be quantised in blocks, which a split must not cut.
  bool will_quantize;
};

// Tensor parallelism. Each product with a weight is tried as a sum of the ranks' partial products.
// A rank then needs only a part of that product's input, and that need is followed back through
// the graph, for as long as nothing else wants the whole. If it reaches the columns of another
// weight or an attention's heads, both are split, with all that lies between them, and an
// all_reduce follows. The rest is repeated on every rank. All ranks come to the same choices, and
// get the whole outputs.
void SplitOverRanks(Graph& graph, const SplitSettings& settings);

}  // namespace infini::engine
