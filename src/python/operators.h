#pragma once

#include <nanobind/nanobind.h>

namespace infini::python {

// Adds what infini.ops is built from.
void DefineOperators(nanobind::module_& module);

}  // namespace infini::python
