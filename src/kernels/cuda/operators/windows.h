#pragma once

#include "infini/ops/schemas/convolution.h"
#include "kernels/cuda/device/windows.h"
#include "kernels/cuda/operators/kernels.h"

namespace infini::cuda {

// For a problem whose input 0 and output are channels-last.
Windows WindowsOf(const Problem& problem, const ops::Window& window);

}  // namespace infini::cuda
