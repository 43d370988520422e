#pragma once

#include <vector>

#include "infini/ops/function.h"

namespace infini::ops {

struct Match {
  const Form* form;
  std::vector<size_t> formal_of;  // By argument.
};

// The first form that takes the arguments. Throws Error, with the forms, if none does.
Match MatchArguments(const Function& function, ArgumentList arguments);

}  // namespace infini::ops
