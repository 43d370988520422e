#pragma once

#include <nanobind/nanobind.h>

namespace infini::python {

// Adds what infini.distributed is built from.
void DefineGroups(nanobind::module_& module);

}  // namespace infini::python
