#pragma once

#include "engine/passes/rewriter.h"

namespace infini::engine {

// Makes one step of each tree of elementwise operators whose inner values nothing else reads. That
// becomes the activation of the product before it, or the input of the reduction after it, where it
// can. No rule knows such steps, so this comes last.
void FuseElementwise(Graph& graph, Device::Type device, const KernelCheck& has_own_kernel);

}  // namespace infini::engine
