// Softmax and the norms for their usual case, which needs a third of the instructions: rows of
// whole, aligned packs that a block can keep in its registers. Each gives false for any other call.
#pragma once

#include "kernels/cuda/device/rows.h"

namespace infini::cuda {

bool TryLaunchAlignedSoftmax(const SoftmaxCall& call, void* stream);
bool TryLaunchAlignedNorm(const NormCall& call, void* stream);

}  // namespace infini::cuda
