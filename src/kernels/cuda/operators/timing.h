// Chooses between methods by running each on the device.
#pragma once

#include "kernels/cuda/operators/kernels.h"

namespace infini::cuda {

struct Method {
  std::function<bool(const Arguments&)> run;  // It gives false if it declines.
  size_t workspace_bytes;
};

// The position of the fastest for this problem, on zeros. `key` must tell the problem from others,
// since the answer is kept. It is 0 if there is no memory for the trial.
size_t FindFastest(const Sizes& key, const Problem& problem, const std::vector<Method>& methods);

}  // namespace infini::cuda
