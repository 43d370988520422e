// Convolution on the vendor's library, for a problem whose tensors are channels-last.
#pragma once

#include "infini/ops/schemas/convolution.h"
#include "kernels/cuda/operators/timing.h"

namespace infini::cuda {

struct LibraryConvCall {
  std::string_view kernel_name;
  Method method;  // It declines pointers that the library has no method for.
};

// The fastest of its algorithms and layouts, with the copies that those need. Empty if it has none.
std::optional<LibraryConvCall> PrepareLibraryConv(const Problem& problem,
                                                  const ops::Window& window);

}  // namespace infini::cuda
