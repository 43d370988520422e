#pragma once

#include <functional>
#include <vector>

#include "infini/engine.h"
#include "provider/overrides.h"

namespace infini::provider {

using Nodes = std::vector<Ort::ConstNode>;

// The largest sets of nodes that the engine can run, each in one piece: no path leaves a set and
// comes back. `note_refusal` is told why a node is in none.
std::vector<Nodes> Partition(Ort::ConstGraph graph, const LoadOptions& options,
                             Overrides& overrides,
                             const std::function<void(const std::string&)>& note_refusal);

}  // namespace infini::provider
