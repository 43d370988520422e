#pragma once

#include <nanobind/nanobind.h>

namespace infini::python {

// For infini.GraphBuilder. It comes after DefineModels.
void DefineGraphBuilder(nanobind::module_& module);

}  // namespace infini::python
