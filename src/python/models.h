#pragma once

#include <nanobind/nanobind.h>

namespace infini::python {

void DefineModels(nanobind::module_& module);

}  // namespace infini::python
