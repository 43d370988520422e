// The activation that conv, matmul and multiply_add apply to their result.
#pragma once

#include <functional>

#include "infini/ops/definition.h"

namespace infini::ops {

// Adds "activation" (an operator's name, or "") and "activation_parameters" to `attributes`.
Attributes WithActivation(Attributes attributes);

// For the type rule, once it has set the output's type.
void CheckActivation(const Inference& inference);

// It rounds its argument to the output's type first, as a separate operator would see it.
std::function<double(double)> ReferenceActivation(const Problem& problem);

// The values of a unary operator's attributes, in order.
INFINI_API Floats UnaryParameters(const Attributes& attributes);

}  // namespace infini::ops
