#pragma once

#include <nanobind/nanobind.h>

namespace infini::python {

// Adds what infini.devices() and infini.check_device() are built from.
void DefineDevices(nanobind::module_& module);

}  // namespace infini::python
