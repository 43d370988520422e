#pragma once

#include "infini/ops/kernel.h"

namespace infini::ops {

// A reduction's input, split by axis. `output` has the shape of `kept`.
struct INFINI_API ReductionAxes {
  Layout kept;
  Layout reduced;
  Layout output;

  explicit ReductionAxes(const Problem& problem);
};

}  // namespace infini::ops
