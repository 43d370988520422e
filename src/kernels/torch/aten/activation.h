#pragma once

#include <string_view>

#include "kernels/torch/aten/call.h"

namespace infini::aten {

// Whether ATen has this activation. "" is none.
bool CanActivate(std::string_view name);

// A unary operator that can be an activation, with its attributes in order.
Tensor Activate(std::string_view name, const Tensor& x, const ops::Floats& parameters);

// Applies the call's own activation, if it has one, to what the output's type makes of `x`.
Tensor Activated(const Call& call, const Tensor& x);

}  // namespace infini::aten
