#pragma once

#include "engine/graph/graph.h"

namespace infini::engine {

// Marks the nodes for which a kernel may use a method such as Winograd's. That pays only for
// weights that are known at load, and its rounding depends on inputs around each window. So it is
// kept from filters whose point is an exact 0, or not to see some pixel.
void AllowWinograd(Graph& graph);

}  // namespace infini::engine
