#pragma once

#include <functional>

#include "engine/graph/graph.h"

namespace infini::engine {

// Tells whether the model's device has a kernel for a node, other than the CPU's reference.
using KernelCheck = std::function<bool(const Node&)>;

// Applies the rewrite rules, except where that would take work away from such a kernel.
void Optimize(Graph& graph, const KernelCheck& has_own_kernel);

}  // namespace infini::engine
