#pragma once

#include "infini/ops/schemas/matmul.h"

namespace infini::ops {

// The shape of a @ b. Throws Error, with these names, if there is none.
Dims ProductShape(const std::string& a_name, const Dims& a, const std::string& b_name,
                  const Dims& b);

}  // namespace infini::ops
