#pragma once

#include "infini/ops/kernel.h"

namespace infini::cuda {

// Runs a kernel that has `report` for a caller who brought no Finding: it waits, and throws what
// the kernel found. A stream that is being captured cannot be waited for, so there bad data is a
// device-side assertion.
void RunAndReport(const ops::PreparedKernel& kernel, rt::Device device, ops::Arguments arguments);

}  // namespace infini::cuda
