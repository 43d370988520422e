// How strings cross between Python and the engine.
#pragma once

#include <nanobind/nanobind.h>

#include "infini/engine/model.h"

namespace infini::python {

// A NumPy array of str objects.
nanobind::object StringArrayOf(const Output& output);

void DefineStrings(nanobind::module_& module);

}  // namespace infini::python
