#pragma once

#include "infini/ops/kernel.h"

namespace infini::cpu {

// For an operator with a program, whose inputs start at `first_input`. A dynamic axis may turn out
// to be 1, and the program would then compute a broadcast value again for each element. Such values
// are computed first, into the workspace, and `prepare` gets the rest of the program.
ops::PreparedKernel PrepareWithHoisting(const ops::Problem& problem, size_t first_input,
                                        const ops::PrepareFunction& prepare);

}  // namespace infini::cpu
