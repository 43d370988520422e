// Chooses between methods by running each on the device.
#pragma once

#include "kernels/cuda/operators/kernels.h"

namespace infini::cuda {

struct Method {
  int number;                                 // It stands for the same method in every problem.
  std::function<bool(const Arguments&)> run;  // It gives false if it declines.
  size_t workspace_bytes;
};

// The position of the fastest for this problem, on zeros. The answer is kept for the problems of
// the same key. It is 0 if there is no memory for the trial.
size_t FindFastest(const Sizes& key, const Problem& problem, const std::vector<Method>& methods);

}  // namespace infini::cuda
