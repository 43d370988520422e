// The activation that conv, matmul and multiply_add apply to their result.
#pragma once

#include <functional>

#include "infini/ops/schemas/elementwise.h"

namespace infini::ops {

// Adds "activation" (an operator's name, or "") and "activation_parameters" to `attributes`, or
// resets them to none.
Attributes WithActivation(Attributes attributes);

// For the type rule, once it has set the output's type.
void CheckActivation(const Inference& inference);

// It rounds its argument to the output's type first, as a separate operator would see it.
std::function<double(double)> ReferenceActivation(const Problem& problem);

// For a decomposition: the activation that `attributes` name, as an operator of its own.
Expression ApplyActivation(const Expression& x, const Attributes& attributes);

}  // namespace infini::ops
