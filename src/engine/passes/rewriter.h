#pragma once

#include <functional>

#include "engine/graph/graph.h"

namespace infini::engine {

// Tells whether the model's device has a kernel for a node, other than the CPU's reference.
using KernelCheck = std::function<bool(const Node&)>;

// A rule looks back from one node. If its guards hold, it builds and returns a value that equals
// the node's output for every input; otherwise it returns null. Nodes that others still use stay.
using Rule = Value* (*)(Graph & graph, const Node& node);

// Lets a node name the file's nodes of one that it stands for.
void AddOrigins(Node& fused, const Node& covered);

// One sweep over the graph, without its bodies. At each node the first rule that matches is
// applied, unless that would take work away from such a kernel.
void ApplyRules(Graph& graph, std::initializer_list<Rule> rules, const KernelCheck& has_own_kernel);

}  // namespace infini::engine
