#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Whether a kernel may use a method such as Winograd's for the node. That pays only for weights
// that are known at load, and its rounding depends on inputs around each window. So it is kept from
// filters whose point is an exact 0, or not to see some pixel.
bool AllowsWinograd(const Node& node);

}  // namespace infini::engine
