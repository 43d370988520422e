#pragma once

#include <nanobind/nanobind.h>

namespace infini::python {

void DefinePlainRuns(nanobind::module_& module);

}  // namespace infini::python
